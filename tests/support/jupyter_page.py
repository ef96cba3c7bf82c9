"""Drives a notebook, and the view in it, as a user would."""

import json
from dataclasses import dataclass
from pathlib import Path

import nbformat

KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
PANEL = "window.jupyterapp?.shell.currentWidget"


def expect(locator):
    from playwright.sync_api import expect

    return expect(locator)


@dataclass(frozen=True)
class Server:
    folder: Path
    url: str
    token: str


class JupyterPage:
    def __init__(self, page, server, name):
        self.page, self.server, self.name = page, server, name
        self.file = server.folder / f"{name}.ipynb"

    def start(self, *cells, front_end="lab"):
        cells = [nbformat.v4.new_code_cell(cell) for cell in cells]
        notebook = nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": KERNEL})
        nbformat.write(notebook, self.file)
        self.open(front_end)
        self.page.wait_for_function(f"{PANEL}?.sessionContext?.kernelDisplayStatus === 'idle'")
        self.command("notebook:run-all-cells")

    def open(self, front_end="lab"):
        route = f"lab/workspaces/{self.name}/tree" if front_end == "lab" else "notebooks"
        self.page.goto(f"{self.server.url}{route}/{self.file.name}?token={self.server.token}")
        self.page.wait_for_selector(".jp-Cell")
        self.page.evaluate("window.jupyterapp.restored.then(() => {})")

    def command(self, name):
        self.page.evaluate("name => jupyterapp.commands.execute(name).then(() => {})", name)

    def save(self):
        self.page.evaluate(f"{PANEL}.context.save()")
        return json.loads(self.file.read_text())

    def shut_down_kernels(self):
        url, headers = self.server.url, {"Authorization": f"token {self.server.token}"}
        for session in self.page.request.get(f"{url}api/sessions", headers=headers).json():
            self.page.request.delete(f"{url}api/sessions/{session['id']}", headers=headers)


class View:
    """The last result on the page."""

    def __init__(self, page, frame=None):
        self.page, self.root = page, (frame or page).locator(".gpuprof").last
        self.plot, self.details = self.part("plot"), self.part("details")
        self.tabs = self.root.get_by_role("tab")
        self.settle()

    def part(self, name):
        return self.root.locator(f".gpuprof-{name}")

    def settle(self):
        expect(self.plot.locator(".nsewdrag")).to_be_attached()
        expect(self.part("explorer")).to_have_attribute("aria-busy", "false")

    def column(self, number):
        return self.part("sheet").locator(f"tbody td:nth-child({number + 1})")

    def open(self, tab):
        self.root.get_by_role("tab", name=tab, exact=True).click()
        self.settle()

    def press(self, button):
        self.part("sheet").get_by_role("button", name=button).click()
        self.settle()

    def search(self, text):
        self.root.get_by_role("searchbox").fill(text)
        self.settle()

    def bars(self, label):
        """The middle time and height of each bar of a kernel or transfer that is so labelled."""
        return self.plot.evaluate(
            """(plot, label) => plot.data.filter((t) => t.meta === "event").flatMap((t) =>
                t.hovertext.flatMap((text, i) => text.includes(label)
                    ? [[t.base[i] + t.x[i] / 2, t.y[i] + t.width[i] / 2]] : []))""",
            label,
        )

    def lit(self):
        """The first line of the hover text of each bar that is drawn over the dimmed ones."""
        self.settle()
        return self.plot.evaluate(
            """(plot) => plot.data.filter((t) => t.marker?.line?.width > 1)
                .flatMap((t) => t.hovertext.map((text) => text.split("<br>")[0]))"""
        )

    def window(self):
        return self.plot.evaluate("plot => plot.layout.xaxis.range")

    def click(self, time, height):
        self.page.mouse.move(*self._point(time, height))
        expect(self.plot.locator(".hovertext")).to_be_visible()
        self.page.mouse.down()
        self.page.mouse.up()
        expect(self.details).to_be_visible()
        self.settle()

    def zoom(self, start, end):
        self.page.mouse.move(*self._point(start, 0.5))
        self.page.mouse.down()
        self.page.mouse.move(*self._point(end, 0.5), steps=3)
        self.page.mouse.up()
        expect(self.part("window")).to_be_visible()
        self.settle()

    def _point(self, time, height):
        self.plot.scroll_into_view_if_needed()
        box = self.plot.locator(".nsewdrag").bounding_box()
        left, right = self.window()
        low, high = self.plot.evaluate("plot => plot.layout.yaxis.range")
        x = box["x"] + box["width"] * (time - left) / (right - left)
        return x, box["y"] + box["height"] * (high - height) / (high - low)
