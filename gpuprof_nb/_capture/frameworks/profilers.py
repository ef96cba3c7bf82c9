"""Finds a framework's own profiler, which would hold the vendor's library."""

from . import jax, triton
from .pytorch import profiler as torch_profiler


def running_profiler() -> str:
    """The name of one that is collecting in this process, or ""."""
    if torch_profiler.is_running():
        return torch_profiler.NAME
    if jax.profiler_is_running():
        return "jax.profiler"
    return "Proton" if triton.proton_is_running() else ""
