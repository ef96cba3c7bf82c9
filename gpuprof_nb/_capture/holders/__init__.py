"""What holds device memory now: `gp.memory()`."""
