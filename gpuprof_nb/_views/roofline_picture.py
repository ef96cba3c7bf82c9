"""The roofline as a script-free SVG."""

import math

from .._units import number, quantity
from .colours import GRID, INK, ink_on
from .markup import Fragments, joined
from .roofline_scene import SHAPES, X_TITLE, Line, RooflineScene

_LEFT, _TOP, _WIDTH, _HEIGHT = 78, 10, 330, 240
_MOST_TICKS = 6
_svg = Fragments("charts.svg.html")


def roofline_svg(scene: RooflineScene) -> str:
    right, bottom = _LEFT + _WIDTH, _TOP + _HEIGHT

    def x(value: float) -> float:
        return round(_LEFT + _WIDTH * _share(value, scene.x_decades), 1)

    def y(value: float) -> float:
        return round(bottom - _HEIGHT * _share(value, scene.y_decades), 1)

    def path(line: Line) -> str:
        return f"M{x(line.xs[0])} {y(line.ys[0])}L{x(line.xs[1])} {y(line.ys[1])}"

    xs, ys = _ticks(scene.x_decades), _ticks(scene.y_decades)
    grid = [f"M{x(tick)} {_TOP}V{bottom}" for tick in xs]
    grid += [f"M{_LEFT} {y(tick)}H{right}" for tick in ys]
    labels: list[tuple[float, float, str, str]]
    labels = [(x(tick), bottom + 12, "middle", number(tick)) for tick in xs]
    labels += [(_LEFT - 6, y(tick), "end", quantity(tick, "flop/s")) for tick in ys]
    labels.append((_LEFT + _WIDTH / 2, bottom + 30, "middle", X_TITLE))
    labels += [
        (right + 6, round(bottom - height * _HEIGHT, 1), "start", roof.label)
        for roof, height in zip(scene.roofs, scene.label_heights(), strict=True)
    ]
    parts = [
        _svg("stroke", colour=GRID, width=1, path="".join(grid)),
        _svg("stroke", colour=INK, width=1.5, path="".join(map(path, scene.roofs + scene.slopes))),
        *(_svg("label", x=a, y=b, anchor=anchor, text=text) for a, b, anchor, text in labels),
    ]
    for slope in scene.slopes:
        (x0, x1), (y0, y1) = map(x, slope.xs), map(y, slope.ys)
        angle = round(math.degrees(math.atan2(y1 - y0, x1 - x0)), 1)
        middle = {"x": round((x0 + x1) / 2), "y": round((y0 + y1) / 2)}
        parts.append(_svg("slanted", **middle, angle=angle, text=slope.label))
    # The costliest kernel is drawn last, so that nothing covers it.
    for index, point in reversed(list(enumerate(scene.points))):
        colour = scene.rows[index].colour
        parts.append(
            _svg(
                "mark",
                x=x(point.intensity),
                y=y(point.rate),
                shape=_svg(SHAPES[point.pipe], colour=colour),
                ink=ink_on(colour),
                text=index + 1,
            )
        )
    return _svg("chart", width=right + 132, height=bottom + 40, ink=INK, parts=joined(parts))


def _share(value: float, decades: tuple[int, int]) -> float:
    return (math.log10(value) - decades[0]) / (decades[1] - decades[0])


def _ticks(decades: tuple[int, int]) -> list[float]:
    low, high = decades
    return [10.0**power for power in range(low, high + 1, math.ceil((high - low) / _MOST_TICKS))]
