"""The profile and its tables, and the arithmetic on them that every other layer uses."""
