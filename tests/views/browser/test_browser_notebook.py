import json

import pytest
from jupyter_page import View, expect
from paths import NOTEBOOKS
from waiting import until

SETUP = """\
%load_ext gpuprof_nb
import gpuprof_nb as gp, made_profiles as made, opencl_work
work = opencl_work.Work()
work.add(), work.twice(), work.spin(1), work.read();"""
CELL = """\
%%gpuprofile
for _ in range(20): work.add()
work.twice()
with gp.range("<img src=x onerror=alert(1)>"): work.spin(30_000_000)
work.read();"""
RERUNS = 30
HOSTILE_SETUP = """\
import made_profiles
from ipywidgets.widgets import widget
profile = made_profiles.hostile()"""


@pytest.mark.parametrize("front_end", ["lab", "notebook"])
def test_a_cell_is_explored_saved_and_reopened_without_its_kernel(jupyter, page, front_end):
    jupyter.start(SETUP, CELL, front_end=front_end)
    view = View(page)
    expect(view.tabs).to_contain_text(["Kernels", "Runs", "Transfers", "Calls", "Ranges"])
    expect(view.tabs.filter(has_text="Roofline")).to_have_count(0)

    view.press("Name")
    expect(view.column(0)).to_have_text(["■ add", "■ spin", "■ twice"])
    expect(view.column(3)).to_have_text(["20", "1", "1"])
    view.search("TWI")
    expect(view.column(0)).to_have_text(["■ twice"])
    assert view.lit() == ["twice"]
    view.search("")

    view.open("Runs")
    view.press("Next page")
    expect(view.part("count")).to_have_text("13 to 22 of 22")
    view.part("line").nth(2).click()
    expect(view.part("picked")).to_have_text("Line 4: 1 kernel run lit")
    assert view.lit() == ["spin"]
    view.part("picked").click()
    assert view.lit() == []

    (middle, height), *_ = view.bars("spin")
    view.click(middle, height)
    expect(view.part("whole-name")).to_have_text("spin")
    for text in ("clEnqueueNDRangeKernel", "Line 4", "work.spin(30_000_000)", "Launch shape"):
        expect(view.details).to_contain_text(text)

    whole = view.window()
    view.zoom(middle, middle + whole[1] / 20)
    assert view.window() == pytest.approx([middle, middle + whole[1] / 20], abs=whole[1] / 100)
    expect(view.column(0)).to_have_text(["■ spin"])
    view.part("window").click()
    expect(view.part("count")).to_have_text("1 to 12 of 22")
    view.open("Ranges")
    expect(view.column(0)).to_have_text(["<img src=x onerror=alert(1)>"])

    saved = jupyter.save()
    assert len(json.dumps(saved)) < 300_000
    page.goto("about:blank")
    jupyter.shut_down_kernels()
    jupyter.open(front_end)
    expect(page.get_by_alt_text("Timeline of the profile")).to_be_visible()
    expect(page.locator(".gpuprof-kernels").first).to_contain_text("twice")
    expect(page.locator(".gpuprof-explorer, img[src=x]")).to_have_count(0)


def test_markup_in_names_stays_text_and_reruns_leave_nothing_behind(jupyter, page):
    jupyter.start(HOSTILE_SETUP, "print(len(widget._instances), 'widgets'); profile")
    view = View(page)
    hostile = "<img src=x onerror=alert(1)></script>"
    view.click(*view.bars("img")[0])
    expect(view.part("whole-name")).to_contain_text(hostile)
    for tab in ("Kernels", "Runs", "Transfers", "Calls", "Ranges"):
        view.open(tab)
        expect(view.column(0)).to_contain_text([hostile])
    view.search(hostile)
    expect(view.column(0)).to_have_count(1)
    expect(page.locator("img[src=x]")).to_have_count(0)

    browser = page.context.new_cdp_session(page)

    def after_reruns(times):
        for run in range(times):
            jupyter.command("notebook:run-cell")
            # Some views are replaced once they are drawn, and the others on the way there.
            if run % 5 == 4:
                View(page)
        expect(page.locator(".jp-OutputArea-output").first).to_have_text("2 widgets")
        return page.locator(".jp-OutputArea *").count(), held()

    def held():
        browser.send("HeapProfiler.collectGarbage")
        return browser.send("Memory.getDOMCounters")["nodes"]

    (shown_before, held_before), (shown, _) = after_reruns(5), after_reruns(RERUNS)
    assert shown == shown_before
    # Nodes that left the page count as held. Jupyter keeps two for any widget that it has shown,
    # whereas one whole view has hundreds.
    # The last view to be replaced is held until its timers have run.
    until(lambda: held() - held_before < 3 * RERUNS, seconds=20)


def test_a_narrow_bar_in_a_crowded_row_is_drawn_and_can_be_clicked(jupyter, page):
    recorded = NOTEBOOKS / "slow-step.gpuprof"
    jupyter.start(f"import gpuprof_nb as gp; gp.load({str(recorded)!r})")
    view = View(page)
    assert view.plot.locator(".js-fill").count() > 3
    time, height = view.plot.evaluate(
        """plot => plot.data.filter((t) => t.type === "scatter" && t.meta === "event")
            .flatMap((t) => t.hovertext.map((text, i) => [text, t.x[i], t.y[i]]))
            .filter(([text]) => text.startsWith("sm80"))[9].slice(1)"""
    )
    view.click(time, height)
    expect(view.details).to_contain_text("Launch shape")


def test_the_flame_graph_is_linked_to_the_timeline_and_the_tables(jupyter, page):
    helpers = "import time\ndef slow():\n    work.spin(30_000_000); work.read()"
    cell = "%%gpuprofile\nwork.add()\nslow()\ntime.sleep(0.3)\nwork.twice()"
    jupyter.start(f"{SETUP}\n{helpers}", cell)
    view = View(page)
    view.open("Flame graph")
    boxes = view.part("flames").locator(".slice")
    boxes.filter(has_text="line 3: slow()").click()
    expect(view.details).to_contain_text("Kernel time")
    assert "spin" in view.lit()
    assert "add" not in view.lit()
    view.open("Kernels")
    expect(view.column(0)).to_have_text(["■ spin"])
    view.part("picked").click()
    expect(view.column(0)).to_have_count(3)

    view.open("Flame graph")
    view.root.get_by_role("button", name="Idle time").click()
    expect(boxes.filter(has_text="line 4: time.sleep(0.3)")).to_be_visible()
    (middle, _), *_ = view.bars("spin")
    view.root.get_by_role("button", name="Host time").click()
    view.zoom(middle, middle * 1.3)
    expect(boxes.filter(has_text="time.sleep")).to_have_count(0)
    expect(boxes.filter(has_text="line 3: slow()")).to_be_visible()
