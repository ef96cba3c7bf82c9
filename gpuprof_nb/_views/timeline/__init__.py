"""The timeline: events in tracks, reduced to what a screen can show."""
