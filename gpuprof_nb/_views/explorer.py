"""Answers the questions of the interactive view: a window, a page of a table, or a click."""

from dataclasses import asdict
from functools import cached_property
from typing import Any

from .._profile import Profile
from .._table import Array
from .._units import counted, time_unit
from .colours import kernel_colours
from .details import details_of
from .figure import figure_json
from .highlight import lit_lanes
from .lanes import Events
from .markup import Fragments, asset
from .selection import Pick, matching, pick_of_bar, work_of
from .sheets import PAGE_ROWS, Sheet, page_of, sheet_of, tabs_of
from .tracks import Timeline

_WORK = ("kernels", "transfers")


def explorer_script() -> str:
    """It defines `explore`, for the widget and the offline page alike."""
    return "".join(map(asset, ("crowded.js", "plot.js", "sheet.js", "details.js", "explorer.js")))


class Explorer:
    """The browser keeps the state and sends it with each request, so views do not interfere."""

    def __init__(self, profile: Profile, timeline: Timeline) -> None:
        self.profile, self.timeline = profile, timeline
        self._lit: tuple[Pick | str, dict[int, Events]] | None = None
        self._summary: tuple[object, Sheet] | None = None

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
                sheet = self.sheet(request["table"], search, window)
                return page_of(sheet, request["page"], request["column"], request["descending"])
            case "pick":
                pick = pick or self._pick_of_bar(*request["bar"])
                return self.picked(pick) if pick else {}
        raise ValueError(f"unknown request {request['want']!r}")

    def opening(self) -> dict[str, Any]:
        return {
            "html": Fragments("explorer.html")("explorer", style=asset("explorer.css")),
            "tabs": tabs_of(self.profile),
            "pageRows": PAGE_ROWS,
            "hasLines": True,
        }

    def sheet(self, table: str, search: str = "", window: list[float] | None = None) -> Sheet:
        origin = self.timeline.start_ns
        scale, _ = time_unit(self.timeline.end_ns - origin)
        times = None
        if window:
            times = (origin + round(window[0] * scale), origin + round(window[1] * scale))
        if table == "summary" and self._summary and self._summary[0] == (search, times):
            return self._summary[1]
        sheet = sheet_of(self.profile, table, origin, self._colours, search, times)
        if table == "summary":
            # It is small to keep and slow to make, and sorting or paging asks for it again.
            self._summary = (search, times), sheet
        return sheet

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
