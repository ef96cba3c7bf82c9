"""The answers that the offline page carries in advance, having no kernel to ask."""

from typing import Any

from gpuprof_nb._model.units import time_unit
from ..timeline.figure import figure_json
from ..timeline.tracks import WORK_NOUNS
from .paged_tables import tabs_of
from .requests import Explorer
from .selection import Pick, events_of

_DETAIL = 4
_ROWS = 2000
_DETAILED_KERNELS = 40
_NAME_WIDTH = 1000
# The total in the summary, and the duration elsewhere.
_TIME_COLUMN = 2


def offline_answers(explorer: Explorer) -> dict[str, Any]:
    timeline, stacks = explorer.timeline, explorer.stacks
    tables = {
        tab["table"]: _saved_table(explorer, tab["table"]) for tab in tabs_of(explorer.profile)
    }
    costliest = tables["summary"]["rows"][:_DETAILED_KERNELS] if "summary" in tables else []
    picks = [Pick(**row["pick"]) for row in costliest]
    return {
        "opening": explorer.opening() | {"hasLines": False},
        "figure": figure_json(timeline, detail=_DETAIL) if timeline else None,
        "tables": tables,
        "flames": {by: stacks.flame(by, None, None) for by in stacks.measures},
        "workNouns": WORK_NOUNS,
        "picked": {pick.row: explorer.picked(pick) for pick in picks},
    }


def _saved_table(explorer: Explorer, table: str) -> dict[str, Any]:
    paged, origin = explorer.paged(table), explorer.timeline.start_ns
    scale, _ = time_unit(explorer.timeline.end_ns - origin)
    kept = paged.first(_ROWS, _TIME_COLUMN, descending=True)
    columns = [field.values[kept].tolist() for field in paged.fields]
    spans = None
    if table != "summary":
        events = events_of(explorer.profile, table)._take(kept)
        # JavaScript's numbers cannot hold a clock's nanoseconds.
        columns[0] = ((events["start_ns"] - origin) / scale).tolist()
        spans = [*zip(columns[0], ((events["end_ns"] - origin) / scale).tolist(), strict=True)]
    rows = []
    for place, row in enumerate(kept.tolist()):
        shown, code = paged.row(row), int(paged.names.codes[row])
        keys = [shown["cells"][0].lower(), *(column[place] for column in columns)]
        rows.append(shown | {"code": code, "keys": keys, "span": spans and spans[place]})
    cut = f"This report holds the {len(kept):,} longest of {len(paged.rows):,}. "
    return {
        "headings": paged.headings,
        "rows": rows,
        "names": {row["code"]: paged.names.values[row["code"]][:_NAME_WIDTH] for row in rows},
        "caption": (cut if len(kept) < len(paged.rows) else "") + paged.caption,
    }
