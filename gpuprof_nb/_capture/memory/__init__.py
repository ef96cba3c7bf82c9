"""Device memory: the allocators' figures, what holds it, and why it ran out."""
