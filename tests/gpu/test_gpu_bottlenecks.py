import pytest
from slow_kernels import SET_UP, SLOW_KERNELS, profiles

pytestmark = [pytest.mark.gpu, pytest.mark.alone, pytest.mark.own_process]


def test_each_planted_cause_comes_first_and_is_absent_from_its_twin(notebook, torch):
    for name in ("cupy", "triton"):
        pytest.importorskip(name)
    notebook.run(SET_UP)
    wrong = {}
    for name, kernel in SLOW_KERNELS.items():
        slow, twin = ([f.kind for f in each.findings()] for each in profiles(notebook, kernel))
        if slow[:1] != [kernel.kind] or kernel.kind in twin:
            wrong[name] = slow, twin
    assert wrong == {}


def test_local_bytes_and_registers_are_the_drivers(notebook, torch):
    pytest.importorskip("cupy")
    notebook.run(f"{SET_UP}{SLOW_KERNELS['an indexed array'].cell(0)}")
    [row], kernel = notebook.profile("run();").kernels._rows(), notebook["kernel"]
    assert (row["local_bytes"], row["registers"]) == (kernel.local_size_bytes, kernel.num_regs)
    assert row["local_bytes"] >= 256
