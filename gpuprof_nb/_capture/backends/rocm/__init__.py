"""AMD GPUs, through rocprofiler-sdk."""
