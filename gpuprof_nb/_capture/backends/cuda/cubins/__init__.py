"""Maps the instructions of a CUDA binary to their text and their source lines."""

from .reader import read_cubin

__all__ = ["read_cubin"]
