"""NVIDIA GPUs, through CUPTI."""
