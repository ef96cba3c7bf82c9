"""What this machine has."""

import ctypes
import sys
from functools import cache
from pathlib import Path

import pytest


@cache
def has_nvidia_driver():
    try:
        return bool(ctypes.CDLL("libcuda.so.1"))
    except OSError:
        return False


def installed(path, packages):
    for folder in sys.path:
        if (found := Path(folder, path)).exists():
            return found
    pytest.skip(f"needs {packages}")
