import gc
import os
import signal
import sys
import tempfile

import numpy
import pytest
from hypothesis import settings
from machine import has_nvidia_driver, installed
from own_process import run_in_own_process
from paths import IMPORTABLE
from shell import Notebook
from stand_in_processes import INSIDE_OWN_PROCESS

settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    # The tests start dozens of Pythons, and each would compile all that it imports.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    sys.dont_write_bytecode = False
    # A job that a shell starts in the background ignores interrupts, and some tests send one.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # A file's tests share their servers and browsers, so they go to one worker. The GPU's tests
    # share nothing, and a file of them takes minutes.
    is_gpus = all("tests/gpu" in path for path in config.args)
    if getattr(config.option, "dist", None) == "load" and not is_gpus:
        config.option.dist = "loadfile"
    # xdist would start with the files of most tests, and so end with the browser's few long ones.
    config.option.loadscopereorder = False
    if INSIDE_OWN_PROCESS in os.environ or hasattr(config, "workerinput"):
        return
    # The user's start-up files and kernel specs, and kernels cached with other line numbers,
    # would change results.
    home = tempfile.TemporaryDirectory(prefix="gpuprof-tests-", ignore_cleanup_errors=True)
    config.add_cleanup(home.cleanup)
    for name in ("POCL_CACHE_DIR", "IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR"):
        os.environ[name] = tempfile.mkdtemp(dir=home.name)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, as some tests mostly wait. Each worker may have a browser."""
    return min(os.cpu_count() + 1, 8)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        if not has_nvidia_driver():
            pytest.skip("needs an NVIDIA GPU, and there is no driver")
        # JAX would take three quarters of the GPU that the tests share.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    workers = getattr(item.config, "workerinput", {}).get("workercount", 1)
    if item.get_closest_marker("alone") and workers > 1:
        pytest.skip("needs the GPU to itself, so run pytest -m alone without -n")


def pytest_collection_modifyitems(items):
    if INSIDE_OWN_PROCESS in os.environ:
        return
    for item in items:
        if marker := item.get_closest_marker("own_process"):
            item.setup = lambda: None
            item.runtest = lambda item=item, marker=marker: run_in_own_process(item, marker.kwargs)


@pytest.fixture(scope="module", autouse=True)
def _freeze_earlier_objects():
    """Or each collection would go through all that earlier tests imported."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="module")
def importable(tmp_path_factory):
    """Lets new processes import what this one does."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", IMPORTABLE, prepend=os.pathsep)
        # A kernel in the checkout would import its sources, and not what is installed.
        patch.chdir(tmp_path_factory.mktemp("elsewhere"))
        yield


@pytest.fixture
def bare_notebook():
    """A real IPython shell, without the extension."""
    with Notebook() as notebook:
        yield notebook


@pytest.fixture
def notebook(bare_notebook):
    bare_notebook.run("%load_ext gpuprof_nb\nimport gpuprof_nb as gp")
    return bare_notebook


@pytest.fixture
def work():
    """Real OpenCL kernels, on a queue that has device times."""
    from opencl_work import Work

    return Work()


@pytest.fixture
def cl_notebook(notebook, work):
    notebook["work"] = work
    return notebook


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("needs a PyTorch built for CUDA")
    return torch


@pytest.fixture
def numba_cuda(monkeypatch):
    # numba-cuda still looks for this alias, which NumPy 2.5 removed.
    monkeypatch.setattr(numpy, "row_stack", numpy.vstack, raising=False)
    return pytest.importorskip("numba.cuda")


@pytest.fixture
def late_notebook(bare_notebook, torch):
    """A shell that loaded the extension after CUDA was in use. `x` is a tensor on the GPU."""
    bare_notebook.run("import torch\nx = torch.zeros(1024, device='cuda').add_(0)\nx.sum().item()")
    bare_notebook.run("%load_ext gpuprof_nb\nimport gpuprof_nb as gp")
    return bare_notebook


@pytest.fixture
def cupti_12():
    """The folder of CUDA 12's CUPTI package."""
    return installed("nvidia/cuda_cupti", "nvidia-cuda-cupti-cu12")


@pytest.fixture
def cuda_headers():
    return installed("nvidia/cu13/include/crt", "nvidia-cuda-cupti, -crt and -runtime").parent
