from importlib import metadata
from types import SimpleNamespace

import pytest

from gpuprof_nb._capture.backends.cuda import cupti


@pytest.mark.parametrize(
    ("loaded", "installed", "extra"),
    [
        ([], "cupy-cuda12x 14.0.1", "cu12"),
        ([], "cupy-cuda13x 14.0.1", "cu13"),
        ([], "jax_cuda12_plugin 0.7.2", "cu12"),
        ([], "torch 2.11.0+cu128", "cu12"),
        (["/usr/lib/libcudart.so.13.0.96"], "cupy-cuda12x 14.0.1", "cu13"),
    ],
)
def test_the_message_names_the_extra_for_the_cuda_in_use(monkeypatch, loaded, installed, extra):
    name, version = installed.split()
    package = SimpleNamespace(metadata={"Name": name}, version=version)
    monkeypatch.setattr(metadata, "distributions", lambda: [package])
    monkeypatch.setattr(cupti.native, "loaded", lambda _: loaded)
    assert f"gpuprof-nb[{extra}]" in cupti.missing()


def test_a_cupti_installed_after_a_failed_search_is_found(monkeypatch, cupti_12):
    monkeypatch.setattr("cuda.pathfinder.load_nvidia_dynamic_lib", None)
    monkeypatch.setattr(cupti, "cuda_major", lambda: 12)
    assert cupti.find() == str(cupti_12 / "lib/libcupti.so.12")
