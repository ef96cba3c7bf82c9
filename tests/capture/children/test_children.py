import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections import Counter

import pytest
from call_trees import functions
from shell import launches

import gpuprof_nb as gp

pytestmark = pytest.mark.usefixtures("importable")

IMPORTS = """
import multiprocessing as mp, os, subprocess, sys
from concurrent.futures import ProcessPoolExecutor
import child_work
"""


@pytest.fixture
def notebook(notebook):
    notebook.run(IMPORTS)
    return notebook


def kernels_by_rank(profile):
    return {rank: launches(profile.rank(rank)) for rank in profile.ranks()["rank"].tolist()}


def test_children_become_ranks_on_the_lines_that_started_them_however_they_end(cl_notebook):
    cl_notebook.run("early = mp.get_context('forkserver').Process(target=int)")
    cl_notebook.run("early.start(); early.join()")
    profile = cl_notebook.profile(
        """
        work.twice()
        served = mp.get_context("forkserver").Process(target=child_work.add_and_vanish, args=[2])
        served.start()
        with mp.get_context("spawn").Pool(1) as pool:
            result = pool.apply(child_work.add, [3]); pool.apply_async(os.system, ["sleep 1"])
        lasting = ProcessPoolExecutor(1, mp.get_context("spawn"))
        lasting.submit(child_work.add, 4).result()
        served.join()
        """,
        "--children",
    )
    assert kernels_by_rank(profile) == {
        0: [("twice", 2)],
        1: [("add", 4)] * 2,
        2: [("add", 5)] * 3,
        3: [("add", 8)] * 4,
    }
    paths = [functions(profile, row) for row in profile.kernels["stack"].tolist()]
    assert {(path[0], *path[-2:]) for path in paths[1:]} == {("<module>", "add", "launch")}
    assert (cl_notebook["served"].exitcode, cl_notebook["result"]) == (7, 3)
    assert [note for note in profile.notes if ": It " in note] == [
        "Rank 3: It was still running when the session ended. Its later work is not included."
    ]
    with cl_notebook["lasting"] as lasting:
        assert lasting.submit(cl_notebook["child_work"].add, 5).result() == 5


def test_a_grandchild_keeps_its_own_lines_and_a_killed_child_gets_a_note(notebook, tmp_path):
    script = tmp_path / "inner.py"
    script.write_text("from opencl_work import Work\nWork().add()\nraise SystemExit(3)\n")
    notebook["doomed"] = "import child_work; child_work.add_and_get_killed(1)"
    notebook["outer"] = f"import subprocess; exit(subprocess.call({[sys.executable, str(script)]}))"
    profile = notebook.profile(
        """
        killed = subprocess.Popen([sys.executable, "-c", doomed])
        done = subprocess.run([sys.executable, "-c", outer], capture_output=True)
        killed.wait()
        """,
        "--children",
    )
    assert (notebook["done"].returncode, notebook["done"].stderr) == (3, b"")
    places = [profile.kernels[name].tolist() for name in ("line", "inner_file", "inner_line")]
    assert places == [[3], ["inner.py"], [2]]
    assert any(f"Process {notebook['killed'].pid}: It was killed" in note for note in profile.notes)


def test_forked_children_of_a_script_keep_its_lines(tmp_path):
    script = tmp_path / "job.py"
    script.write_text(
        "import multiprocessing, child_work\n"
        "def main(times):\n"
        "    child_work.add(times)\n"
        "fork = multiprocessing.get_context('fork')\n"
        "children = [fork.Process(target=main, args=[times]) for times in (1, 2)]\n"
        "children += [fork.Process(target=int)]\n"
        "for child in children: child.start()\n"
        "for child in children: child.join()\n"
    )
    command = ["run", "--children", "--save", tmp_path / "all.gpuprof", script]
    subprocess.run([sys.executable, "-m", "gpuprof_nb", *command], check=True)
    kernels = gp.load(tmp_path / "all.gpuprof").kernels
    assert Counter(kernels["rank"].tolist()) == {0: 1, 1: 2}
    assert set(kernels["line"].tolist()) == {3}


def test_an_idle_child_imports_nothing_heavy_and_still_runs_its_own_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MINE = 'mine'")
    code = (
        "import sitecustomize as s, child_work as c; print(s.MINE, c.heavy_imports(), c.sys.path)"
    )
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{os.environ['PYTHONPATH']}"}
    plain = subprocess.check_output([sys.executable, "-c", code], env=environment)
    with gp.Session(children=True) as session:
        followed = subprocess.check_output([sys.executable, "-c", code], env=environment)
    assert followed == plain
    assert plain.startswith(b"mine []")
    assert type(session.profile) is gp.Profile


def test_a_python_that_cannot_import_the_profiler_runs_as_usual_and_gets_a_note(tmp_path):
    (tmp_path / "cupy.py").write_text("VALUE = 42")
    code = "import sys; sys.modules['gpuprof_nb'] = None; import cupy; print(cupy.VALUE)"
    command = [sys.executable, "-c", code]
    with gp.Session(children=True) as session:
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)
    assert (done.stdout, done.stderr) == (b"42\n", b"")
    assert any("cannot import gpuprof_nb" in note for note in session.profile.notes)


@pytest.mark.parametrize("path", [None, "/somewhere"])
def test_nothing_is_left_behind_after_an_error(path, tmp_path, monkeypatch):
    def state():
        return (
            os.environ.get("PYTHONPATH"),
            subprocess.Popen.__init__,
            multiprocessing.Process.start,
        )

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", path) if path else monkeypatch.delenv("PYTHONPATH")
    before = state()
    with pytest.raises(ZeroDivisionError), gp.Session(children=True):
        raise ZeroDivisionError
    assert (state(), list(tmp_path.iterdir())) == (before, [])


def test_streaming_is_refused(tmp_path):
    with pytest.raises(gp.ProfilerError, match="cannot be combined with --children"):
        gp.Session(children=True, save=tmp_path / "a.gpuprof", flush_every="1s")


def test_a_child_stops_collecting_at_the_memory_cap(notebook):
    code = "import child_work as c, waiting as w; c.add(12_000); w.until(w.collection_stopped); "
    code += "c.add(8000)"
    profile = notebook.profile(
        f"subprocess.run([sys.executable, '-c', {code!r}], check=True)",
        "--children --max-memory 1MB",
    )
    assert 3000 < len(profile.kernels) <= 12_000
    assert (profile.dropped, "memory cap of 1 MB" in " ".join(profile.notes)) == (0, True)


@pytest.mark.own_process
def test_joblibs_workers_are_profiled_on_every_run(notebook):
    pytest.importorskip("joblib")
    body = "sums = joblib.Parallel(2)(joblib.delayed(child_work.add)(n) for n in (2, 3))"
    notebook.run(f"import joblib\n{body}")
    for _ in range(2):
        assert len(notebook.profile(body, "--children").kernels) == 5
        assert notebook["sums"] == [2, 3]
