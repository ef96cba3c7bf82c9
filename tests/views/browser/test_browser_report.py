import made_profiles as made
import pytest
from jupyter_page import View, expect
from paths import DATA

import gpuprof_nb as gp


@pytest.fixture
def report(page, tmp_path):
    def opened(profile):
        profile.save(tmp_path / "report.html")
        page.goto((tmp_path / "report.html").as_uri())
        return View(page)

    return opened


def test_the_report_sorts_searches_and_zooms_with_no_kernel(report):
    view = report(made.training_step())
    expect(view.tabs).to_have_text(["Kernels", "Runs", "Transfers", "Calls"])
    expect(view.column(2)).to_have_text(["5 ms", "1 ms"])
    view.press("Total")
    expect(view.column(0)).to_have_text(["■ relu", "■ gemm"])
    view.search("GE")
    expect(view.column(0)).to_have_text(["■ gemm"])
    view.search("")
    # plotly takes a click that closely follows a drag for a double click, so the click is first.
    view.click(*view.bars("relu")[0])
    expect(view.details).to_contain_text("return h.relu()")
    view.open("Runs")
    view.zoom(7, 9.5)
    assert view.window() == pytest.approx([7, 9.5], abs=0.05)
    expect(view.column(0)).to_have_text(["■ relu"])
    view.part("window").click()
    expect(view.column(0)).to_have_count(3)
    view.settle()
    assert view.window() == [0, 10]


def test_the_report_has_a_tab_for_each_thing_collected(report):
    view = report(gp.load(DATA / "version-1.gpuprof"))
    expect(view.tabs).to_contain_text(["Ranges", "Counters", "Hot lines", "Roofline", "Occupancy"])
    roofline = view.root.get_by_alt_text("Roofline")
    expect(roofline).to_be_hidden()
    view.column(0).first.click()
    expect(view.details).to_contain_text("1056 \N{MULTIPLICATION SIGN} 1")
    view.open("Roofline")
    expect(roofline).to_be_visible()
    expect(view.part("sheet")).to_be_hidden()


def test_markup_in_names_stays_text_in_the_report(report, page):
    view = report(made.hostile())
    view.click(*view.bars("img")[0])
    expect(view.part("whole-name")).to_contain_text("<img src=x onerror=alert(1)></script>")
    expect(view.column(0)).to_contain_text(["<img src=x"])
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_clicking_a_finding_selects_its_span(report):
    profile = gp.load(DATA / "planted/warm_up-fault.gpuprof")
    first, view = profile.findings()[0], report(profile)
    view.root.page.get_by_role("button").filter(has_text=first.title).click()
    view.settle()
    span = [(edge - profile.start_ns) / 1e6 for edge in (first.start_ns, first.end_ns)]
    assert view.window() == pytest.approx(span, abs=(span[1] - span[0]) * 0.04)
    expect(view.part("window")).to_be_visible()


def test_the_flame_graph_works_with_no_kernel(report):
    view = report(gp.load(DATA / "real" / "resnet-no-workers.gpuprof"))
    view.open("Flame graph")
    boxes = view.part("flames").locator(".slice")
    expect(boxes.filter(has_text="line 7: loss.backward()")).to_be_visible()
    view.root.get_by_role("button", name="Idle time").click()
    boxes.filter(has_text="Compose.__call__").click()
    expect(boxes.filter(has_text="line 3: for x, y in loader:")).to_have_count(0)
    expect(boxes.filter(has_text="ColorJitter.forward").first).to_be_visible()
