"""Running out of memory that another process, or another framework, has taken."""

import subprocess
import sys

import pytest

pytestmark = [pytest.mark.gpu, pytest.mark.alone, pytest.mark.own_process]
GIB = 2**30
HOLDER = """
import sys, cupy
runtime, left = cupy.cuda.runtime, int(sys.argv[1])
for size in (2**32, 2**28, 2**24):
    while runtime.memGetInfo()[0] > size + left:
        runtime.malloc(size)
print(flush=True)
sys.stdin.read()
"""
MAKE = {
    "torch": "torch.ones(2**30, device='cuda')",
    "cupy": "cupy.ones(2**30, 'f')",
    "jax": "jax.numpy.ones(2**30).block_until_ready()",
}


def finding_of(notebook, cell):
    assert notebook.attempt(f"%%gpuprofile -o failed\n{cell}").error_in_exec
    print(notebook["failed"], notebook["failed"].failed_allocations.rows())
    [finding] = notebook["failed"].findings()
    return finding


@pytest.mark.parametrize(
    ("framework", "left"), [*((each, 2 * GIB) for each in MAKE), ("torch", GIB // 16)]
)
def test_another_process_is_blamed(notebook, framework, left):
    """With the least left, not even a context fits."""
    pytest.importorskip("cupy")
    notebook[framework] = pytest.importorskip(framework)
    command = [sys.executable, "-c", HOLDER, str(left)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        finding = finding_of(notebook, MAKE[framework])
    assert (finding.cause, finding.line) == ("held_by_others", 2)
    assert finding.figures["capacity_bytes"] - finding.figures["others_bytes"] < left + GIB


@pytest.mark.own_process(XLA_PYTHON_CLIENT_PREALLOCATE="true")
def test_jaxs_reservation_is_blamed_for_pytorchs_failure_and_its_cap_for_its_own(notebook, torch):
    pytest.importorskip("jax")
    notebook.run("import jax, torch\nx = jax.numpy.ones(9)\ntotal = torch.cuda.mem_get_info()[1]")
    finding = finding_of(notebook, "torch.empty(total // 2, dtype=torch.uint8, device='cuda')")
    assert (finding.cause, finding.figures["cached_by"]) == ("full_cache", "JAX")
    # JAX keeps an array's error until it is waited for.
    eighth = "jax.numpy.ones((total // 2**25, 2**20)).block_until_ready()"
    finding = finding_of(notebook, f"[{eighth} for _ in range(9)]")
    assert "XLA_PYTHON_CLIENT_MEM_FRACTION" in finding.advice


def test_cupy_names_pytorchs_cache(notebook, torch):
    pytest.importorskip("cupy")
    notebook.run("import cupy, torch\nmost = torch.cuda.mem_get_info()[0] * 3 // 4")
    notebook.run("torch.empty(most, dtype=torch.uint8, device='cuda').shape")
    finding = finding_of(notebook, "cupy.empty(most, 'u1')")
    assert (finding.cause, finding.code) == ("full_cache", "torch.cuda.empty_cache()")
    assert (finding.figures["place"], finding.figures["others_bytes"]) == ("", None)
    notebook.run(f"{finding.code}\ncupy.empty(most, 'u1');")
