"""The memory track, on a recording in which each of 8 steps makes 5 MB and keeps 1 MB."""

import pytest
from jupyter_page import expect
from paths import DATA

import gpuprof_nb as gp


@pytest.fixture
def profile():
    return gp.load(DATA / "version-3-memory.gpuprof")


def test_p_shows_what_was_live_at_the_peak(report, profile):
    view = report(profile)
    view.plot.focus()
    view.keys("p")
    expect(view.details).to_contain_text("The peak")
    assert view.facts()["In use"] == "13 MB"
    assert view.facts()["8 MB"].startswith("line 6")
    assert view.facts()["5 MB"].startswith("line 4")
    view.keys("Escape")
    expect(view.details).not_to_contain_text("The peak")


def test_a_click_shows_what_was_live_then(report, profile):
    view = report(profile)
    [row] = view.plot.evaluate("plot => plot.drawn.memoryRows")
    (start, end), kernels = view.window(), view.bars("spin")
    x = (kernels[3]["start"] + kernels[3]["end"]) / 2
    view.page.mouse.click(*view.point((x - start) / (end - start) * view.width(), row["top"] + 9))
    view.settle()
    assert view.facts()["In use"] == "8 MB"
    assert view.facts()["3 MB"].startswith("line 6")


def test_the_flame_graph_can_be_by_memory(report, profile):
    view = report(profile)
    view.open("Flame graph")
    view.choose(view.root.get_by_role("button", name="Memory at the peak"))
    expect(view.root.get_by_text("All memory at the peak")).to_be_visible()
