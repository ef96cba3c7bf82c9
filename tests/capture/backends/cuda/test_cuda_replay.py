"""Which launches get which counters, on a stand-in profiler with CUPTI's real catalogue."""

import ctypes
import re

import pytest
from machine import has_nvidia_driver, installed
from paths import DATA, SUPPORT
from stand_in_processes import built, variable

import gpuprof_nb as gp
from gpuprof_nb._analysis.kernel_names import kind_of

pytestmark = pytest.mark.own_process
SECTORS = "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum"
STRIDED = {
    "gpu__time_duration.sum": 1e6,
    "l1tex__throughput.avg.pct_of_peak_sustained_elapsed": 90,
    "l1tex__data_pipe_lsu_wavefronts.avg.pct_of_peak_sustained_elapsed": 90,
    "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum": 1000,
    "smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.ratio": 4,
    SECTORS: 32_000,
}


@pytest.fixture
def driver(tmp_path_factory, monkeypatch, cuda_headers):
    if has_nvidia_driver():
        pytest.skip("the real driver is here")
    real = installed("nvidia/cu13/lib/libcupti.so.13", "nvidia-cuda-cupti")
    # The first name is only that of the folder.
    sources = dict.fromkeys(
        ("counting.so", "libcuda.so.1"), SUPPORT / "stand_ins/cupti_counters.cpp"
    )
    flags = f"-I{cuda_headers}", "-Wl,--no-as-needed", str(real), f"-Wl,-rpath,{real.parent}"
    library = built(tmp_path_factory, sources, *flags) / "libcuda.so.1"
    for name in ("libnvperf_host.so", "libnvperf_target.so"):
        ctypes.CDLL(str(real.with_name(name)))
    monkeypatch.setenv("GPUPROF_CUPTI", str(library))
    driver = ctypes.CDLL(str(library))
    for name, value in STRIDED.items():
        driver.set_metric(name.encode(), ctypes.c_double(value))
    return driver


def measured(driver, names, counters=True):
    with gp.Session(backend="cuda", counters=counters) as session:
        for name in names:
            driver.launch(name.encode())
    return session.profile


def names_with(profile, counter):
    rows = profile.counters["kernel"][profile.counters["name"] == counter]
    return set(profile.kernels["name"][rows])


def test_plain_counters_explain_the_users_kernel_and_spare_a_librarys(driver):
    names = ["at::native::reduce", "strided", "nvjet_tst_128x256", "sgemm_naive"]
    profile = measured(driver, names)
    assert names_with(profile, "memory_throughput") == set(names)
    assert names_with(profile, SECTORS) == {"strided", "sgemm_naive"}
    assert {each.title for each in profile.findings()} == {
        f"Coalesce the accesses of {name}" for name in ("strided", "sgemm_naive")
    }
    first, second = profile.notes
    assert first.startswith("Counters took 1 pass for each measured launch of a library's kernel.")
    assert second.endswith("passes for each measured launch of a kernel of your own.")
    assert variable(driver, "profilers").value == 0
    assert names_with(measured(driver, names, "memory"), SECTORS) == set()


def test_the_collector_and_the_findings_agree_on_whose_a_kernel_is(driver):
    recorded = (gp.load(path).kernels["name"] for path in DATA.glob("*/*.gpuprof"))
    names = {name for each in recorded for name in each if "nccl" not in name}
    own = {name for name in names if kind_of(name).is_users}
    assert 0 < len(own) < len(names) / 10
    assert names_with(measured(driver, sorted(names)), SECTORS) == own


def test_if_the_further_counters_fail_the_default_ones_are_still_measured(driver):
    variable(driver, "most_metrics").value = 20
    profile = measured(driver, ["one", "two"])
    assert names_with(profile, "memory_throughput") == {"one", "two"}
    assert "bottlenecks apart are missing" in profile.notes[0]
    assert "was not measured" in profile.findings()[0].evidence


def test_a_chip_that_is_newer_than_cupti_is_known_by_its_availability_image(driver):
    variable(driver, "is_newer_chip").value = 1
    profile = measured(driver, ["strided"], f"default,{SECTORS}")
    assert names_with(profile, "memory_throughput") == names_with(profile, SECTORS) == {"strided"}
    assert variable(driver, "contexts").value == 0


def test_a_newer_chip_with_no_image_says_so_and_keeps_its_other_modes(driver):
    variable(driver, "is_newer_chip").value, variable(driver, "has_image").value = 1, 0
    [device] = [each for each in gp.devices() if each.backend == "cuda"]
    assert device.modes == ("trace", "metrics", "pc")
    assert "newer than this CUPTI" in device.why_not["counters"]
    assert variable(driver, "contexts").value == 0


def test_two_binaries_of_one_name_and_shape_are_both_measured(driver):
    with gp.Session(backend="cuda", counters="warps") as session:
        for variable(driver, "local_bytes").value in (0, 0, 656):
            driver.launch(b"matmul")
    assert session.profile.kernels["replayed"].sum() == 2


def test_local_bytes_are_the_drivers_and_are_missing_where_they_are_in_doubt(driver):
    driver.capture(b"captured earlier")
    launches = [(b"spills", 656), (b"plain", 0), (b"twin", 8), (b"twin", 16)] * 50
    with gp.Session(backend="cuda") as session:
        for name, variable(driver, "local_bytes").value in launches:
            driver.launch(name)
        driver.replay()
    kernels = session.profile.kernels
    assert set(zip(kernels["name"], kernels["local_bytes"].tolist(), strict=True)) == {
        *(("spills", 656), ("plain", 0), ("twin", None), ("captured earlier", None))
    }
    assert variable(driver, "attribute_queries").value == 4 * 4


def test_the_source_set_counts_accesses_by_instruction_in_one_cell_after_another(driver):
    for name, value in (("", 8000), ("_ideal", 1000)):
        driver.set_metric(f"smsp__sass_sectors_mem_global{name}".encode(), ctypes.c_double(value))
    for _ in range(2):
        profile = measured(driver, ["strided", "at::native::fill", "strided"], "source")
        assert sorted(profile.kernels["replayed"]) == [False, False, True]
        assert dict(zip(profile.counters["name"], profile.counters["value"], strict=True)) == {
            "sectors": 8000,
            "ideal_sectors": 1000,
            "shared_passes": 0,
            "ideal_shared_passes": 0,
        }
        assert re.search(r"8,000 +88% +\(no line\)", profile.report())
        assert any("no source lines" in note for note in profile.notes)
    assert names_with(measured(driver, ["strided"]), SECTORS) == {"strided"}


def test_a_launch_in_which_no_access_was_counted_has_no_counters_and_a_note(driver):
    for name in ("", "_ideal"):
        driver.set_metric(f"smsp__sass_sectors_mem_global{name}".encode(), ctypes.c_double(0))
    profile = measured(driver, ["strided"], "source")
    assert (len(profile.kernels), len(profile.counters)) == (1, 0)
    assert "counted no access in a launch of strided" in " ".join(profile.notes)


def test_the_source_set_goes_with_no_other_counter(driver):
    with pytest.raises(gp.ProfilerError, match="a cell of its own"):
        measured(driver, [], "default,source")
