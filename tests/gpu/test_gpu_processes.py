"""Two processes share one GPU. The first launches ten `add_` kernels, and the second twenty."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest

import gpuprof_nb as gp

pytestmark = [pytest.mark.gpu, pytest.mark.own_process]

WORKER = """\
import os
import torch
def work(number):
    x = torch.ones(1024, device="cuda")
    for _ in range(10 * number):
        x.add_(1)
    assert x.cpu()[0] == 1 + 10 * number
if __name__ == "__main__":
    work(int(os.environ["RANK"]) + 1)
"""
ADD_LINE = 6
TORCHRUN = [
    *("-m", "torch.distributed.run", "--nproc-per-node=2"),
    *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
]


@pytest.fixture
def worker(tmp_path, monkeypatch):
    if not importlib.util.find_spec("torch"):
        pytest.skip("needs PyTorch")
    (tmp_path / "gpu_worker.py").write_text(WORKER)
    folders = [tmp_path, Path(gp.__file__).parents[1]]
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, folders)), prepend=os.pathsep)
    monkeypatch.syspath_prepend(tmp_path)
    return tmp_path / "gpu_worker.py"


def adds(profile, column):
    """For each rank, this column of its `add_` kernels. ones() launches one kernel more."""
    print(profile, profile.notes)
    assert profile.dropped == 0
    found = {}
    for rank in profile.ranks()["rank"].tolist():
        kernels = profile.rank(rank).kernels
        rows = zip(kernels["name"].tolist(), kernels[column].tolist(), strict=True)
        found[rank] = [value for name, value in rows if "add" in name.lower()]
        assert len(kernels) == len(found[rank]) + 1
    return found


def test_spawned_children_become_ranks(worker, notebook):
    notebook.run("import multiprocessing, gpu_worker\nspawn = multiprocessing.get_context('spawn')")
    profile = notebook.profile(
        """
        first = spawn.Process(target=gpu_worker.work, args=[1]); first.start()
        second = spawn.Process(target=gpu_worker.work, args=[2]); second.start()
        first.join(); second.join()
        """,
        "--children",
    )
    assert (notebook["first"].exitcode, notebook["second"].exitcode) == (0, 0)
    assert adds(profile, "line") == {0: [2] * 10, 1: [3] * 20}
    assert adds(profile, "inner_line") == {0: [ADD_LINE] * 10, 1: [ADD_LINE] * 20}


def test_torchrun_leaves_a_file_for_each_rank(worker, tmp_path):
    run = ["-m", "gpuprof_nb", "run", "--save", f"{tmp_path}/ranks/", worker]
    subprocess.run([sys.executable, *TORCHRUN, *run], check=True)
    assert adds(gp.load(tmp_path / "ranks"), "line") == {0: [ADD_LINE] * 10, 1: [ADD_LINE] * 20}


def test_two_engines_become_ranks(worker, notebook, tmp_path):
    ipp = pytest.importorskip("ipyparallel")
    with ipp.Cluster(n=2, profile_dir=str(tmp_path), controller_ip="127.0.0.1") as client:
        notebook["rc"] = client
        client[:].execute("import gpu_worker", block=True)
        client[:].scatter("me", client.ids, flatten=True, block=True)
        profile = notebook.profile("gpu_worker.work(me + 1)", "--cluster rc")
        assert adds(profile, "line") == {0: [2] * 10, 1: [2] * 20}
