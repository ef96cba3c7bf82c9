"""Chrome trace JSON, as torch.profiler, JAX and sycl-prof write it and Perfetto reads it."""

from .export.writer import write
from .reader import read, recognises

__all__ = ["read", "recognises", "write"]
