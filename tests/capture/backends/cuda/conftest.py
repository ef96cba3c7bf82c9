import ctypes

import pytest
from machine import has_nvidia_driver
from paths import SUPPORT
from stand_in_processes import built


@pytest.fixture
def driver(tmp_path_factory, monkeypatch, cuda_headers):
    """stand_ins/cupti.cpp, in place of the driver and CUPTI."""
    if has_nvidia_driver():
        pytest.skip("the real driver is here")
    sources = {"libcuda.so.1": SUPPORT / "stand_ins/cupti.cpp"}
    library = built(tmp_path_factory, sources, f"-I{cuda_headers}") / "libcuda.so.1"
    monkeypatch.setenv("GPUPROF_CUPTI", str(library))
    return ctypes.CDLL(str(library))
