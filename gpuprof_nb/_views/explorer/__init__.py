"""The interactive view, for a live kernel and for the offline page."""
