"""The SYCL runtime's tasks and calls, through XPTI."""
