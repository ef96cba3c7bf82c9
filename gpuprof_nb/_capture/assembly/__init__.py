"""Turns the collectors' records into a profile."""
