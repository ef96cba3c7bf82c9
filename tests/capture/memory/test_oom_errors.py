"""The figures in the allocators' own messages."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuprof_nb._capture.memory.oom_errors import parse_oom_message

GIB, MIB = 2**30, 2**20
TORCH = (
    "CUDA out of memory. Tried to allocate 256.00 MiB. GPU 3 has a total capacity of 2.00 GiB of "
    "which 512 bytes is free. 1.50 GiB allowed; Of the allocated memory 1.25 GiB is allocated by "
    "PyTorch, with 2.00 MiB allocated in private pools (e.g., CUDA Graphs), and 4.00 KiB is "
    "reserved by PyTorch but unallocated."
)
ASYNC = """Allocation on device 1 would exceed allowed memory. (out of memory)
Currently allocated     : 1.25 GiB
Requested               : 256.00 MiB
Device limit            : 2.00 GiB
Free (according to CUDA): 512 bytes
PyTorch limit (set by user-supplied memory fraction)
                        : {}"""
ASYNC_FIGURES = {"used": 1280 * MIB, "requested": 256 * MIB, "capacity": 2 * GIB, "free": 512}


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
        (ASYNC.format("17179869184.00 GiB"), "PyTorch", ASYNC_FIGURES),
        (ASYNC.format("1.50 GiB"), "PyTorch", ASYNC_FIGURES | {"limit": 1536 * MIB}),
        ("Allocation on device ", "PyTorch", {}),
        ("CUDA error: out of memory\nCUDA kernel errors might be reported later", "CUDA", {}),
        ("CUDA driver error: out of memory", "CUDA", {}),
        ("cudaErrorMemoryAllocation: out of memory", "CUDA", {}),
        ("[2] Call to cuMemAlloc results in CUDA_ERROR_OUT_OF_MEMORY", "CUDA", {}),
        ("cuMemAlloc failed: out of memory", "CUDA", {}),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(h)`", "cuBLAS", {}),
        ("cuDNN error: CUDNN_STATUS_ALLOC_FAILED", "cuDNN", {}),
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", "cuDNN", {}),
        ("cuFFT error: CUFFT_ALLOC_FAILED", "cuFFT", {}),
        ("cusolver error: CUSOLVER_STATUS_ALLOC_FAILED, when calling `f()`", "cuSOLVER", {}),
        ("CURAND_STATUS_ALLOCATION_FAILED", "cuRAND", {}),
        ("Triton Error [CUDA]: out of memory", "Triton", {}),
        ("HIP error: out of memory", "HIP", {}),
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
    failure = parse_oom_message(message)
    assert (failure.allocator, failure.figures) == (allocator, figures)


@pytest.mark.parametrize(
    "message",
    [
        "cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED",
        "[2] Call to cuMemHostAlloc results in CUDA_ERROR_OUT_OF_MEMORY",
        "CUDA NVRTC error: NVRTC_ERROR_OUT_OF_MEMORY",
        "out of resource: shared memory, Required: 262144, Hardware limit: 232448.",
        "CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`",
        "Allocation on device 0 is not supported",
    ],
)
def test_an_error_that_need_not_be_about_the_devices_memory_is_no_refusal(message):
    assert parse_oom_message(message) is None


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.integers(0, len(TORCH)), st.integers(0, 30), st.text("0123456789.,eEiB GM", max_size=25))
def test_a_changed_message_gives_sizes_that_fit_or_none(place, cut, text):
    failure = parse_oom_message(TORCH[:place] + text + TORCH[place + cut :])
    if place > TORCH.index("GPU 3"):
        assert failure.figures["requested"] == 256 * MIB
    assert all(0 <= size < 2**63 for size in (failure.figures.values() if failure else ()))


def test_a_cython_frame_of_a_library_is_not_the_users_place(notebook):
    error = "MemoryError('Out of memory allocating 512 bytes (allocated so far: 0 bytes).')"
    notebook["malloc"] = compile(f"raise {error}", "cupy/cuda/memory.pyx", "exec")
    notebook.run("def make(): exec(malloc)")
    notebook.attempt("%%gpuprofile -o failed\nmake()")
    [place] = notebook["failed"].failed_allocations["place"]
    assert place.startswith("make (In[")
