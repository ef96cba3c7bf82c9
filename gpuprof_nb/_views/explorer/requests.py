"""Answers the questions of the interactive view: a window, a page of a table, or a click."""

from dataclasses import asdict
from functools import cached_property
from typing import Any

from gpuprof_nb._model import Array, Profile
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

_SCRIPTS = ("crowded", "plot", "paged_table", "details", "explorer")
_WORK = ("kernels", "transfers")


def explorer_script() -> str:
    """It defines `explore`, for the widget and the offline page alike."""
    return "".join(asset(f"explorer/{name}.js") for name in _SCRIPTS)


class Explorer:
    """The browser keeps the state and sends it with each request, so views do not interfere."""

    def __init__(self, profile: Profile, timeline: Timeline) -> None:
        self.profile, self.timeline = profile, timeline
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
                paged = self.paged(request["table"], search, window)
                return table_page(paged, request["page"], request["column"], request["descending"])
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

    def paged(self, table: str, search: str = "", window: list[float] | None = None) -> PagedTable:
        origin = self.timeline.start_ns
        scale, _ = time_unit(self.timeline.end_ns - origin)
        times = None
        if window:
            times = (origin + round(window[0] * scale), origin + round(window[1] * scale))
        if table == "summary" and self._summary and self._summary[0] == (search, times):
            return self._summary[1]
        paged = paged_table_of(self.profile, table, origin, self._colours, search, times)
        if table == "summary":
            # It is small to keep and slow to make, and sorting or paging asks for it again.
            self._summary = (search, times), paged
        return paged

    def picked(self, pick: Pick) -> dict[str, Any]:
        kernels, transfers = (len(work_of(self.profile, pick, table)) for table in _WORK)
        parts = [counted(kernels, "kernel run")] if kernels or not transfers else []
        parts += [counted(transfers, "transfer")] if transfers else []
        line = f"Line {pick.row}: " if pick.table == "source" else ""
        return {
            "pick": asdict(pick),
            "label": f"{line}{' and '.join(parts)} lit",
            "details": details_of(self.profile, pick, self.timeline.start_ns),
        }

    @cached_property
    def _colours(self) -> Array:
        return kernel_colours(self.profile.kernels)

    def _pick_of_bar(self, noun: str, code: int, start: int, end: int) -> Pick | None:
        origin = self.timeline.start_ns
        return pick_of_bar(self.profile, noun, code, origin + start, origin + end)

    def _lit_by(self, cause: Pick | str) -> dict[int, Events] | None:
        """The last answer is kept, since zooms repeat the question."""
        profile = self.profile
        if not cause:
            self._lit = None
        elif not self._lit or self._lit[0] != cause:
            if isinstance(cause, Pick):
                rows = [work_of(profile, cause, table) for table in _WORK]
            else:
                rows = [matching(table, cause) for table in (profile.kernels, profile.transfers)]
            self._lit = cause, lit_lanes(profile, self.timeline, *rows)
        return self._lit[1] if self._lit else None
