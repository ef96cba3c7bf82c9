"""The named counters against CUPTI's own catalogue, which needs no GPU."""

import numpy as np
import pytest
from machine import installed

from gpuprof_nb._capture import native
from gpuprof_nb._capture.backends.counter_sets import SETS, reads_of
from gpuprof_nb._capture.backends.cuda import counters as cuda_counters
from gpuprof_nb._capture.backends.cuda import permission as cuda_permission


@pytest.fixture
def cupti():
    folder = installed("nvidia/cu13/lib/libcupti.so.13", "nvidia-cuda-cupti").parent
    native.tell("cuda", "cupti", str(folder / "libcupti.so.13"))


@pytest.mark.own_process
def test_every_set_can_be_collected_on_each_generation(cupti):
    for chip in ("TU104", "GA100", "AD102", "GH100", "GB100", "GB202"):
        named = {counter.name for name in SETS for counter in cuda_counters.find(chip, name)}
        assert len(named) == 23, chip
    for name in reads_of(each for chosen in SETS for each in cuda_counters.find("GH100", chosen)):
        assert native.ask("cuda", "counter", "GH100", name), name


@pytest.mark.own_process
def test_a_raw_metric_is_found_with_any_suffix_or_none(cupti):
    def found(name):
        return [(counter.name, counter.unit) for counter in cuda_counters.find("GH100", name)]

    assert found("dram__bytes") == [("dram__bytes.sum", "byte")]
    assert found("dram__bytes.max.per_second") == [("dram__bytes.max.per_second", "byte/s")]
    assert found("dram__bytes.su") == found("dram__byts.sum") == found("a__b\nc") == []


def test_the_tensor_roof_is_that_of_the_format_most_used():
    totals, peaks = [[5, 0, 0], [1, 9, 0]], [[100, 100, 100], [50, 50, 50]]
    np.testing.assert_equal(cuda_counters._used_peak(*totals, *peaks), [100, 50, np.nan])


@pytest.mark.parametrize(
    ("restricted", "capabilities", "denied"),
    [(1, "00000000a80425fb", True), (1, "000001ffffffffff", False), (0, "0", False)],
)
def test_permission_is_read_from_the_driver_and_the_process(
    tmp_path, monkeypatch, restricted, capabilities, denied
):
    (tmp_path / "params").write_text(f"Other: 1\nRmProfilingAdminOnly: {restricted}\n")
    (tmp_path / "status").write_text(f"CapPrm:\t0\nCapEff:\t{capabilities}\n")
    monkeypatch.setattr(cuda_permission, "DRIVER_SETTINGS", tmp_path / "params")
    monkeypatch.setattr(cuda_permission, "PROCESS_STATUS", tmp_path / "status")
    assert cuda_permission.denied() == denied
