"""Answers the questions of the interactive view: a window, a page of a table, or a click."""

from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np

from gpuprof_nb._model import Array, Profile
from gpuprof_nb._model.stacks import stacks_of
from gpuprof_nb._model.templates import asset, render
from gpuprof_nb._model.units import counted, time_unit
from ..colours import kernel_colours
from ..timeline.figure import figure_json
from ..timeline.lanes import Events
from ..timeline.tracks import Timeline
from .details import details_of
from .highlight import lit_lanes
from .paged_tables import PAGE_ROWS, PagedTable, paged_table_of, table_page, tabs_of
from .selection import Pick, matching, pick_of_bar, work_of
from .stacks import Stacks

_SCRIPTS = ("crowded", "plot", "paged_table", "details", "flame", "explorer")
_WORK = ("kernels", "transfers")


def explorer_script() -> str:
    """It defines `explore`, for the widget and the offline page alike."""
    return "".join(asset(f"explorer/{name}.js") for name in _SCRIPTS)


class Explorer:
    """The browser keeps the state and sends it with each request, so views do not interfere."""

    def __init__(self, profile: Profile, timeline: Timeline) -> None:
        self.profile, self.timeline = profile, timeline
        self.stacks = Stacks(profile)
        self._lit: tuple[Pick | str, dict[int, Events]] | None = None
        self._summary: tuple[object, PagedTable] | None = None

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        pick = Pick(**request["pick"]) if request.get("pick") else None
        search, window = request.get("search", ""), request.get("window")
        match request["want"]:
            case "opening":
                return self.opening()
            case "figure":
                lit = self._lit_by(pick or search)
                return {"figure": figure_json(self.timeline, window, lit=lit)}
            case "page":
                frame = pick.row if pick and pick.table == "stack" else None
                paged = self.paged(request["table"], search, window, frame)
                return table_page(paged, request["page"], request["column"], request["descending"])
            case "flame":
                stacks = self._stacks_of(pick or search)
                return self.stacks.flame(request.get("by"), self._times(window), stacks)
            case "pick":
                pick = pick or self._pick_of_bar(*request["bar"])
                return self.picked(pick) if pick else {}
        raise ValueError(f"unknown request {request['want']!r}")

    def opening(self) -> dict[str, Any]:
        return {
            "html": str(render("explorer/explorer.html")),
            "tabs": tabs_of(self.profile),
            "pageRows": PAGE_ROWS,
            "hasLines": True,
        }

    def paged(
        self,
        table: str,
        search: str = "",
        window: list[float] | None = None,
        frame: int | None = None,
    ) -> PagedTable:
        origin, times = self.timeline.start_ns, self._times(window)
        if table == "summary" and self._summary and self._summary[0] == (search, times, frame):
            return self._summary[1]
        frames = None if frame is None else self.stacks.beneath(frame)
        paged = paged_table_of(self.profile, table, origin, self._colours, search, times, frames)
        if table == "summary":
            # It is small to keep and slow to make, and sorting or paging asks for it again.
            self._summary = (search, times, frame), paged
        return paged

    def picked(self, pick: Pick) -> dict[str, Any]:
        kernels, transfers = map(len, self._work_of(pick))
        parts = [counted(kernels, "kernel run")] if kernels or not transfers else []
        parts += [counted(transfers, "transfer")] if transfers else []
        line = f"Line {pick.row}: " if pick.table == "source" else ""
        return {
            "pick": asdict(pick),
            "label": f"{line}{' and '.join(parts)} lit",
            "details": details_of(self.profile, pick, self.timeline.start_ns, self.stacks),
        }

    @cached_property
    def _colours(self) -> Array:
        return kernel_colours(self.profile.kernels)

    def _times(self, window: list[float] | None) -> tuple[int, int] | None:
        """From positions on the timeline's axis."""
        if not window:
            return None
        origin = self.timeline.start_ns
        scale, _ = time_unit(self.timeline.end_ns - origin)
        return origin + round(window[0] * scale), origin + round(window[1] * scale)

    def _work_of(self, cause: Pick | str) -> list[Array]:
        """The rows of the kernels, and of the transfers, that a click or a search stands for."""
        works = self.profile.kernels, self.profile.transfers
        if not isinstance(cause, Pick):
            return [matching(work, cause) for work in works]
        if cause.table != "stack":
            return [work_of(self.profile, cause, table) for table in _WORK]
        frames = self.stacks.beneath(cause.row)
        return [np.flatnonzero(frames[stacks_of(work)]) for work in works]

    def _stacks_of(self, cause: Pick | str) -> Array | None:
        if not cause:
            return None
        if isinstance(cause, Pick) and cause.table == "stack":
            return np.flatnonzero(self.stacks.beneath(cause.row)[:-1])
        works = zip(
            (self.profile.kernels, self.profile.transfers), self._work_of(cause), strict=True
        )
        return np.concatenate([stacks_of(work)[rows] for work, rows in works])

    def _pick_of_bar(self, noun: str, code: int, start: int, end: int) -> Pick | None:
        origin = self.timeline.start_ns
        return pick_of_bar(self.profile, noun, code, origin + start, origin + end)

    def _lit_by(self, cause: Pick | str) -> dict[int, Events] | None:
        """The last answer is kept, since zooms repeat the question."""
        if not cause:
            self._lit = None
        elif not self._lit or self._lit[0] != cause:
            self._lit = cause, lit_lanes(self.profile, self.timeline, *self._work_of(cause))
        return self._lit[1] if self._lit else None
