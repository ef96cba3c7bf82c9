"""Predicts what a change would save, by replaying the recorded run with that change."""
