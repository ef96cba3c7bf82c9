"""A refused request is blamed on whoever filled the device. Sizes are GB, on a device of 80."""

import pytest
from made_profiles import ORIGIN, profile

from gpuprof_nb._model import TABLES

GB = 10**9


def failed(allocator, pools=(), **figures):
    """Each pool is its allocator, and what it has in use and reserved."""
    sizes = {name: int(size * GB) for name, size in ({"capacity": 80} | figures).items()}
    columns = ("requested", "used", "reserved", "free", "capacity", "limit")
    refusal = ORIGIN, 2, "", allocator, "cuda", 0, *map(sizes.get, columns)
    rows = [
        (name, "cuda", 0, 0, int(used * GB), int(reserved * GB), None, None)
        for name, used, reserved in pools
    ]
    return profile(
        1000,
        ["step()"],
        failed_allocations=TABLES["refusals"].of_rows([refusal]),
        pools=TABLES["pools"].of_rows(rows),
    )


def torch_failed(used, reserved, others=(), **figures):
    pools = [("PyTorch", used, reserved), *others]
    return failed("PyTorch", pools, used=used, reserved=reserved, **figures)


CASES = {
    "held_by_others": [
        failed("CUDA", free=0.1),  # Not even a context fitted.
        failed("cuBLAS", [("PyTorch", 0.001, 0.002)], used=0.001, reserved=0.002, free=0.01),
        failed("CuPy", requested=4, reserved=0, free=2),
        failed("JAX", [("JAX", 1, 2)], requested=4, free=2, limit=60),
        torch_failed(1, 2, requested=1.5, free=0.6),  # Its pieces would have held the request.
        torch_failed(25, 25, requested=4, free=1),
    ],
    "full_cache": [
        torch_failed(17, 17, [("JAX", 1, 60)], requested=4, free=2),
        failed("CuPy", [("PyTorch", 2, 78)], requested=4, reserved=0, free=1),
        failed("JAX", [("JAX", 0, 1), ("PyTorch", 2, 77)], requested=4, free=1, limit=60),
    ],
    "size": [
        torch_failed(50, 50, requested=4, free=1),
        torch_failed(25, 25, requested=60, free=1),  # It would not fit alone either.
        torch_failed(2, 2, requested=4, free=3, limit=4.5),  # The cap is nearer.
        torch_failed(17, 17, [("JAX", 59, 60)], requested=4, free=2),
        failed("JAX", [("JAX", 0, 60)], requested=4, free=19, limit=60),
        failed("CUDA", free=30),  # How much it asked for is unknown, and there was much room.
    ],
    "outside_pools": [failed("cuBLAS", [("PyTorch", 78, 78)], used=78, reserved=78, free=0.01)],
    "fragmentation": [torch_failed(20, 30, requested=4, free=1)],
    "one_request": [
        failed("CuPy", requested=90, reserved=0, free=2),
        failed("JAX", [("JAX", 1, 60)], requested=70, free=19, limit=60),
    ],
}


@pytest.mark.parametrize(("cause", "made"), [(k, each) for k in CASES for each in CASES[k]])
def test_the_cause(cause, made):
    [finding] = made.findings()
    assert finding.cause == cause


def test_a_smaller_batch_is_offered_only_where_it_could_help():
    crowded_out, sharing = CASES["held_by_others"][0], CASES["held_by_others"][-1]
    assert repr(crowded_out).startswith("Out of memory: other processes or libraries hold most")
    assert "have 79.9 GB of the device" in crowded_out.findings()[0].evidence
    assert "batch" not in crowded_out.findings()[0].advice
    assert "To share it instead: use a smaller batch" in sharing.findings()[0].advice


def test_jaxs_reservation_and_cap_are_named_by_their_settings():
    [reserved] = CASES["full_cache"][0].findings()
    assert reserved.title == "Stop JAX from reserving the device"
    assert "XLA_PYTHON_CLIENT_PREALLOCATE" in reserved.code
    assert "Other processes" not in reserved.evidence
    assert "XLA_PYTHON_CLIENT_MEM_FRACTION" in CASES["size"][4].findings()[0].advice
