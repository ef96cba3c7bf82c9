"""The named counters against CUPTI's own catalogue, which needs no GPU."""

import os
from pathlib import Path

import numpy as np
import pytest
from machine import installed

from gpuprof_nb import ProfilerError
from gpuprof_nb._analysis.bottlenecks.metrics import FIGURES
from gpuprof_nb._capture import native
from gpuprof_nb._capture.assembly.measurements import METRIC_UNITS
from gpuprof_nb._capture.backends.counter_sets import REPLAYED_SETS, reads_of
from gpuprof_nb._capture.backends.cuda import counters as cuda_counters
from gpuprof_nb._capture.backends.cuda import permission as cuda_permission


@pytest.fixture
def cupti():
    """The major version in use. `GPUPROF_CUPTI` picks another copy than the installed 13.0."""
    path = os.environ.get("GPUPROF_CUPTI") or installed(
        "nvidia/cu13/lib/libcupti.so.13", "nvidia-cuda-cupti"
    )
    native.tell("cuda", "cupti", str(path))
    return int(Path(path).suffix[1:])


def known(*chips):
    """CUPTI 12.6 is older than Blackwell, and 12.8 than DGX Spark."""
    found = []
    for chip in chips:
        try:
            cuda_counters.offered(chip)
            found.append(chip)
        except ProfilerError:
            assert chip.startswith("GB")
            assert "GPUPROF_CUPTI" in os.environ
    return found


def named(chip, name):
    return {counter.name: counter for counter in cuda_counters.find(chip, name)}


@pytest.mark.own_process
def test_the_metrics_are_those_that_fit_one_pass(cupti):
    dram = [f"dram_{way}{'_throughput' * (cupti == 12)}" for way in ("read", "write")]
    for chip in known("GA100", "GA102", "AD102", "GH100", "GB100", "GB202"):
        names = ["sm_active", "tensor_active", *dram]
        assert native.ask("cuda", "metrics", chip) == {"names": names, "missing": []}, chip
        assert set(names) <= set(METRIC_UNITS)
    t4 = {"names": ["sm_active", *dram], "missing": ["tensor_active"]}
    assert native.ask("cuda", "metrics", "TU104") == t4
    assert native.ask("cuda", "metrics", "GA10B")["missing"] == ["dram_read", "dram_write"]


@pytest.mark.own_process
def test_each_tensor_roof_is_dense_and_of_the_fastest_instruction(cupti):
    for chip in known("GA100", "AD102", "GH100", "GB100", "GB202", "GB10B", "GB20B"):
        peaks = [name for name in named(chip, "tensor_peak")["tensor_peak"].reads if "peak" in name]
        # FP64 has no sparse form.
        assert [name for name in peaks if "sparsity_off" not in name and "fp64" not in name] == []
        if chip in ("GH100", "GB100"):
            assert not any("op_hmma" in name for name in peaks)
        assert all(native.ask("cuda", "counter", chip, name) for name in peaks), chip


@pytest.mark.own_process
def test_chips_with_no_dram_metrics_have_a_throughput_and_a_roofline(cupti):
    for chip in known("GA10B", "GB10B", "GB20B"):
        counters = named(chip, "default") | named(chip, "roofline")
        assert {"memory_throughput", "l2_bytes", "l2_peak", "fp32_peak"} <= set(counters)
        assert "device memory" not in counters["memory_throughput"].description
        for name in reads_of(counters.values()):
            assert native.ask("cuda", "counter", chip, name), (chip, name)


@pytest.mark.own_process
def test_every_set_can_be_collected_on_each_generation(cupti):
    for chip in known("TU104", "GA100", "AD102", "GH100", "GB100", "GB202"):
        assert len({counter for name in REPLAYED_SETS for counter in named(chip, name)}) == 23, chip
    for name in reads_of(
        each for chosen in REPLAYED_SETS for each in cuda_counters.find("GH100", chosen)
    ):
        assert native.ask("cuda", "counter", "GH100", name), name


@pytest.mark.own_process
def test_each_generation_has_what_the_rules_read(cupti):
    for chip in known("TU104", "GA100", "GA102", "AD102", "GH100", "GB100", "GB202"):
        names = {counter.name for counter in cuda_counters.for_rules(chip)}
        lacking = {figure for figure, spellings in FIGURES.items() if not names & set(spellings)}
        # Nsight Compute derives these two, from what the bytes for each sector also tell.
        assert lacking == {"asked_sectors", "ideal_sectors"}, chip
        reads = reads_of(cuda_counters.for_rules(chip))
        assert native.ask("cuda", "passes", chip, *reads) <= 20, chip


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
