"""All that a profile knows of one event, as plain text for the panel beside the tables."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuprof_nb._analysis.counters import counters_by_name
from gpuprof_nb._analysis.hot_lines import hot_lines
from gpuprof_nb._analysis.occupancy.columns import occupancy_is_bound
from gpuprof_nb._analysis.roofline import PEAKS
from gpuprof_nb._model.names import clipped
from gpuprof_nb._model.profile import Profile
from gpuprof_nb._model.table import Table
from gpuprof_nb._model.units import AT_LEAST, AT_MOST, duration, instant, number, percent, quantity
from .selection import Pick, events_of, launch_call

_WHOLE_NAME = 20_000
_WIDTH = 120
_HOT_LINES = 5
_TITLES = {
    "kernels": "Kernel run",
    "transfers": "Transfer",
    "calls": "Call",
    "waits": "Wait",
    "ranges": "Range",
}
_Facts = list[tuple[str, str]]


def details_of(profile: Profile, pick: Pick, origin: int) -> dict[str, Any] | None:
    """A kernel name is represented by its longest run. A source line has no details."""
    if pick.table == "source":
        return None
    table, row, title = pick.table, pick.row, _TITLES.get(pick.table)
    if table == "summary":
        kernels = profile.kernels
        runs = np.flatnonzero(kernels._text("name").codes == row)
        longest = (kernels["end_ns"][runs] - kernels["start_ns"][runs]).argmax()
        table, row, title = "kernels", int(runs[longest]), _TITLES["kernels"]
        if len(runs) > 1:
            title = f"Longest run of {len(runs):,}"
    events = events_of(profile, table)
    one = events._take(slice(row, row + 1))
    groups = {"": _timing(one, origin), "Launched by": _site(profile, one, origin)}
    if table == "kernels":
        groups |= {
            "Launch shape": _shape(one),
            **_counters(profile, row),
            "Hot lines, over all runs": _hot_lines(profile, one["name"][0]),
        }
    return {
        "title": title,
        "name": clipped(one["name"][0], _WHOLE_NAME),
        "groups": [{"title": title, "facts": facts} for title, facts in groups.items() if facts],
    }


def _value(one: Table, column: str) -> Any:
    """None for what was not measured."""
    return one[column].tolist()[0] if column in one else None


def _timing(one: Table, origin: int) -> _Facts:
    replayed = ", under replay" if _value(one, "replayed") else ""
    facts = [
        ("Duration", duration(int(one._durations()[0])) + replayed),
        ("Start", instant(_value(one, "start_ns") - origin)),
    ]
    if "stream" in one:
        device = f"{clipped(_value(one, 'backend'), 12)}:{_value(one, 'device')}"
        facts.append(("Ran on", f"{device} stream {_value(one, 'stream')}"))
    if "thread" in one:
        facts.append(("Thread", str(_value(one, "thread"))))
    if layer := _value(one, "layer"):
        facts.append(("Layer", clipped(layer, 12)))
    if (size := _value(one, "bytes")) is not None:
        facts.append(("Size", quantity(size, "byte")))
    return facts


def _site(profile: Profile, one: Table, origin: int) -> _Facts:
    facts = []
    if "stream" in one and (row := launch_call(profile, one, 0)) is not None:
        call = profile.calls._take(slice(row, row + 1))
        start, length = _value(call, "start_ns") - origin, int(call._durations()[0])
        facts.append(("Call", clipped(call["name"][0], _WIDTH)))
        facts += [("Call start", instant(start)), ("Call duration", duration(length))]
    source = profile._source
    if line := _value(one, "line"):
        facts.append((f"Line {line}", clipped(source.text(line).strip(), _WIDTH)))
    if line := _value(one, "inner_line"):
        file = _value(one, "inner_file")
        text = source.text(line, file).strip() or f"{file}, line {line}"
        facts.append(("Inner line", clipped(text, _WIDTH)))
    return facts


def _shape(one: Table) -> _Facts:
    facts = []
    for part in ("grid", "block"):
        sizes = [_value(one, f"{part}_{axis}") for axis in "xyz"]
        if all(sizes):
            facts.append((part.capitalize(), " \N{MULTIPLICATION SIGN} ".join(map(str, sizes))))
    if threads := _value(one, "threads"):
        facts.append(("Threads", f"{threads:,}"))
    if registers := _value(one, "registers"):
        facts.append(("Registers", f"{registers} per thread"))
    for label, column in (("Shared memory", "shared_bytes"), ("Local memory", "local_bytes")):
        if (size := _value(one, column)) is not None:
            facts.append((label, quantity(size, "byte")))
    is_bound = bool(occupancy_is_bound(one)[0])
    if (occupancy := _value(one, "occupancy")) is not None:
        level = f"{AT_MOST if is_bound else ''}{quantity(occupancy * 100, '%')} in theory"
        limit = clipped(_value(one, "occupancy_limit") or "", 40)
        facts.append(("Occupancy", f"{level}, limited by {limit}" if limit else level))
    if (waves := _value(one, "waves")) is not None:
        facts.append(("Waves", (AT_LEAST if is_bound else "") + number(waves)))
    if (fill := _value(one, "unit_fill")) is not None:
        facts.append(("Compute units filled", percent(fill)))
    return facts


def _counters(profile: Profile, row: int) -> dict[str, _Facts]:
    """Few runs are measured, so the others show the means of their namesakes."""
    own = profile.counters._take(profile.counters["kernel"] == row)
    title = "Counters"
    found = [*zip(own["name"], own["value"].tolist(), own["unit"], strict=True)]
    if not found and len(profile.counters):
        code = profile.kernels._text("name").codes[row]
        title = "Counters, means of the runs that were measured"
        found = [(each.name, each.means[code], each.unit) for each in counters_by_name(profile)]
    facts = [
        (clipped(name, _WIDTH), quantity(value, clipped(unit, 24)))
        for name, value, unit in found
        if name not in PEAKS and value is not None and not np.isnan(value)
    ]
    return {title: facts}


def _hot_lines(profile: Profile, kernel: str) -> _Facts:
    own = profile.samples._take(profile.samples._text("name").equals(kernel))
    if not own["count"].any():
        return []
    top = hot_lines(replace(profile, samples=own))._take(slice(_HOT_LINES))
    return [
        (
            f"{percent(share)}, line {line}" if line else percent(share),
            clipped(source.strip() or file or "(no line information)", _WIDTH),
        )
        for share, line, source, file in zip(
            top["share"], top["line"], top["source"], top["file"], strict=True
        )
    ]
