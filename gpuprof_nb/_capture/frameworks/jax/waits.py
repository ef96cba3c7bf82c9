"""Finds JAX's waits for the device, which make no call on the waiting thread.

That thread blocks on a lock until one of XLA's own has seen the work end, so only samples show it.
"""

import re
import sys
from collections.abc import Callable

import numpy as np

from gpuprof_nb._model import Array, Table
from gpuprof_nb._model.stacks import frames_of

_WAITS = re.compile(
    r"jax/_src/(array|api)\.py:(.*\.)?(_value|block_until_ready|device_get|effects_barrier)"
)
# This method of an array is in C, and so has no frame.
_METHOD = ".block_until_ready("


def waiting_frames(frames: Table, code_of: Callable[[str, int], str]) -> Array:
    """By frame, whether being blocked on a lock there is a wait for the device."""
    if "jax" not in sys.modules:
        return np.zeros(len(frames), bool)
    return np.array(
        [
            _WAITS.fullmatch(f"{file}:{function}") or _METHOD in code_of(file, line)
            for _, function, file, line, _ in frames_of(frames)
        ],
        bool,
    )
