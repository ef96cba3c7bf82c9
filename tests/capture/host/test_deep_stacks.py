"""No view, export or comparison depends on Python's recursion limit."""

import sys

import pytest
from IPython.utils.capture import capture_output

import gpuprof_nb as gp

MUTUAL = """
import time
def ping(depth):
    return pong(depth - 1) if depth else (work.spin(100_000), work.read(), time.sleep(0.01))
def pong(depth):
    return ping(depth - 1)
"""
FORKING = """
import time
def ping(depth):
    work.add()
    return pong(depth - 1) if depth else (work.read(), time.sleep(0.01))
def pong(depth):
    return ping(depth - 1)
"""


def deep_profile(notebook, source, kind, module):
    if kind == "cell":
        notebook.run(source)
    else:
        module("deep", source, installed=kind == "library")
        notebook.run("import deep\ndeep.work, ping = work, deep.ping")
    limit = sys.getrecursionlimit()
    notebook.run("import sys")
    body = f"""
        sys.setrecursionlimit(5000)
        for _ in range(4): ping(2000)
        sys.setrecursionlimit({limit})
    """
    try:
        return notebook.profile(body, "--memory")
    finally:
        sys.setrecursionlimit(limit)


@pytest.mark.parametrize(
    ("source", "kind"),
    [(MUTUAL, "cell"), (MUTUAL, "file"), (MUTUAL, "library"), (FORKING, "file")],
    ids=["cell", "file", "library", "forking"],
)
def test_two_thousand_frames_are_shown_saved_and_compared(
    cl_notebook, module, tmp_path, monkeypatch, source, kind
):
    profile = deep_profile(cl_notebook, source, kind, module)
    assert len(profile.call_tree()) > 2000
    for ending in ("gpuprof", "json", "html", "md", "csv", "parquet"):
        profile.save(tmp_path / f"a.{ending}")
    loaded = gp.load(tmp_path / "a.gpuprof")
    assert gp.load(tmp_path / "a.json").report() == loaded.report()
    assert "ping(2000)" in loaded.report()
    comparison = gp.compare(profile, loaded)
    monkeypatch.setattr("gpuprof_nb._views.notebook.in_notebook", lambda: True)
    for shown in (loaded, comparison):
        cl_notebook["shown"] = shown
        with capture_output() as captured:
            cl_notebook.run("display(shown)")
        assert any("text/html" in each.data for each in captured.outputs)
        assert "Error" not in captured.stdout + captured.stderr
    assert loaded.flame().data[0].values[0] == loaded.summary()["total_ns"].sum()
    assert len(loaded.timeline().data) > 0
    merged = gp.load([tmp_path / "a.gpuprof", tmp_path / "a.json"])
    assert len(merged.call_tree()) == len(loaded.call_tree())
    assert "ping(2000)" in merged.report()
