"""AMD GPUs, through rocprofiler-sdk."""

from .backend import Rocm

__all__ = ["Rocm"]
