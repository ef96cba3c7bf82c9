"""The words in a profile's tables of memory."""

TORCH, CUPY, JAX, CUDA, OPENCL = "PyTorch", "CuPy", "JAX", "CUDA", "OpenCL"
"""The allocators. The fourth is the driver's, for what is in no pool."""
POOLED = TORCH, CUPY, JAX
"""Those that keep a pool. A failure in any other may have a library's name, such as cuBLAS."""

PARAMETERS, GRADIENTS, OPTIMISER_STATE = MODEL_ROLES = "parameters", "gradients", "optimiser state"
GRAPH = "autograd graph"
"""The role of all that is reached through one, as its nodes have no names."""

TRACEBACK, FAILED_CALL = "the last error's traceback", "the call that failed"
GARBAGE = "garbage in reference cycles"
"""Holders that are no variable."""
MOST_HOLDERS = 10
"""A profile keeps so many by what they free, and as many by what they reach."""

AS_IT_IS, AUTOCAST, CHECKPOINTING, LEAN_OPTIMISER = (
    "as it is",
    "autocast",
    "checkpoints",
    "adafactor",
)
"""The variants of a step whose memory is predicted."""


def asks_driver(allocator: str) -> bool:
    """What does so has no pool, and competes with every one."""
    return allocator not in (*POOLED, OPENCL)
