"""The figures in the allocators' own messages."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuprof_nb._capture.memory.refusals import refusal_of

GIB, MIB = 2**30, 2**20
TORCH = (
    "CUDA out of memory. Tried to allocate 256.00 MiB. GPU 3 has a total capacity of 2.00 GiB of "
    "which 512 bytes is free. 1.50 GiB allowed; Of the allocated memory 1.25 GiB is allocated by "
    "PyTorch, with 2.00 MiB allocated in private pools (e.g., CUDA Graphs), and 4.00 KiB is "
    "reserved by PyTorch but unallocated."
)


@pytest.mark.parametrize(
    ("message", "allocator", "figures"),
    [
        (
            TORCH,
            "PyTorch",
            {"requested": 256 * MIB, "capacity": 2 * GIB, "free": 512, "limit": 1536 * MIB}
            | {"used": 1280 * MIB, "reserved": 1280 * MIB + 4096},
        ),
        ("CUDA out of memory. Tried to allocate more than 1EB memory.", "PyTorch", {}),
        (
            "Out of memory allocating 1,024 bytes (allocated so far: 2,048 bytes, limit set to: "
            "4,096 bytes).",
            "CuPy",
            {"requested": 1024, "reserved": 2048, "limit": 4096},
        ),
        (
            "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 1.50GiB.",
            "JAX",
            {"requested": 1536 * MIB},
        ),
        (
            "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 77 bytes.",
            "JAX",
            {"requested": 77},
        ),
        (
            "RESOURCE_EXHAUSTED: Failed to allocate request for 2.00GiB (2147483648B) on device 0",
            "JAX",
            {"requested": 2 * GIB},
        ),
    ],
)
def test_each_allocators_figures_are_read(message, allocator, figures):
    refusal = refusal_of(message)
    assert (refusal.allocator, refusal.figures) == (allocator, figures)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.integers(0, len(TORCH)), st.integers(0, 30), st.text("0123456789.,eEiB GM", max_size=25))
def test_a_changed_message_gives_sizes_that_fit_or_none(place, cut, text):
    refusal = refusal_of(TORCH[:place] + text + TORCH[place + cut :])
    assert all(0 <= size < 2**63 for size in (refusal.figures.values() if refusal else ()))
