"""Reads a trace's JSON as events, and repairs what it can."""
