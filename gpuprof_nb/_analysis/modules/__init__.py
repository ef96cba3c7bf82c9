"""Device time by the part of the model that caused it."""
