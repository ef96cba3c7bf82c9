"""Intel GPUs, through PTI."""
