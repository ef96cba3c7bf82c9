"""Each measured kernel under the roofs that arithmetic and memory bandwidth set."""

from dataclasses import dataclass, replace

from gpuprof_nb._views.grid import Grid
from gpuprof_nb._views.report import Report
from gpuprof_nb._views.section import Blocks, Section
from .picture import roofline_svg
from .scene import RooflineScene, roofline_scene

_POINTS = 12


@dataclass(frozen=True)
class RooflineChart(Section, place=80):
    template, tab = "sections/roofline.html", "Roofline"
    scene: RooflineScene

    @classmethod
    def of(cls, report: Report) -> "RooflineChart | None":
        if not report.bottlenecks:
            return None
        scene = roofline_scene(report.profile, report.bottlenecks.configurations, _POINTS)
        return cls(scene) if scene else None

    def text(self) -> Blocks:
        scene = self.scene
        roofs = ", ".join(line.label for line in scene.roofs + scene.slopes)
        points = Grid("Kernel", scene.rows, scene.columns()).text() if scene.rows else []
        return [[f"Roofline: {roofs}", *points, *scene.remarks]]

    def svg(self) -> str:
        return roofline_svg(self.scene)

    def numbered(self) -> Grid:
        """With the numbers that the picture gives the points."""
        labels = [
            replace(row, text=f"{n} {row.text}", tooltip="")
            for n, row in enumerate(self.scene.rows, 1)
        ]
        return Grid("Kernel", labels, self.scene.columns())
