"""OpenCL devices, through the drivers' dispatch tables."""
