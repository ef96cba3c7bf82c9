"""What CuPy's objects tell of its kernels."""
