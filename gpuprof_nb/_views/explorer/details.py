"""All that a profile knows of one event, as plain text for the panel beside the tables."""

from dataclasses import replace
from typing import Any

import numpy as np

from gpuprof_nb._analysis.counters import counters_by_name
from gpuprof_nb._analysis.hot_lines import hot_lines
from gpuprof_nb._analysis.occupancy.columns import occupancy_is_bound
from gpuprof_nb._analysis.roofline import PEAKS
from gpuprof_nb._model import Profile, Table
from gpuprof_nb._model.names import clipped
from gpuprof_nb._model.units import AT_LEAST, AT_MOST, duration, instant, number, percent, quantity
from .selection import Pick, events_of, launch_call, work_of
from .stacks import Stacks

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
_Row = dict[str, Any]
_Facts = list[tuple[str, str]]


def details_of(profile: Profile, pick: Pick, origin: int, stacks: Stacks) -> dict[str, Any] | None:
    """A kernel name is represented by its longest run. A source line has no details."""
    if pick.table == "source":
        return None
    if pick.table == "stack":
        return stacks.details(pick.row)
    table, row, title = pick.table, pick.row, _TITLES.get(pick.table)
    if table == "summary":
        kernels = profile.kernels
        runs = np.flatnonzero(kernels._text("name").codes == row)
        longest = (kernels["end_ns"][runs] - kernels["start_ns"][runs]).argmax()
        table, row, title = "kernels", int(runs[longest]), _TITLES["kernels"]
        if len(runs) > 1:
            title = f"Longest run of {len(runs):,}"
    events = events_of(profile, table)
    run = events._take(slice(row, row + 1))
    [one] = run._rows()
    groups = {"": _timing(one, origin), "Launched by": _site(profile, run, origin)}
    if table == "ranges" and len(profile.calls):
        launched = profile.kernels._take(work_of(profile, pick, "kernels"))
        groups["Launched inside"] = [
            ("Kernels", f"{len(launched):,}"),
            ("Kernel time", duration(launched._durations().sum())),
        ]
    if table == "kernels":
        groups |= {
            "Launch shape": _shape(one, bool(occupancy_is_bound(run)[0])),
            **_counters(profile, row),
            "Hot lines, over all runs": _hot_lines(profile, one["name"]),
        }
    if one.get("stack") is not None:
        groups["Stack, innermost first"] = stacks.facts(one["stack"])
    return {
        "title": title,
        "name": clipped(one["name"], _WHOLE_NAME),
        "groups": [{"title": title, "facts": facts} for title, facts in groups.items() if facts],
    }


def _timing(one: _Row, origin: int) -> _Facts:
    replayed = ", under replay" if one.get("replayed") else ""
    facts = [
        ("Duration", duration(one["end_ns"] - one["start_ns"]) + replayed),
        ("Start", instant(one["start_ns"] - origin)),
    ]
    if "stream" in one:
        device = f"{clipped(one['backend'], 12)}:{one.get('device')}"
        facts.append(("Ran on", f"{device} stream {one.get('stream')}"))
    if "thread" in one:
        facts.append(("Thread", str(one.get("thread"))))
    if layer := one.get("layer"):
        facts.append(("Layer", clipped(layer, 12)))
    if (size := one.get("bytes")) is not None:
        facts.append(("Size", quantity(size, "byte")))
    return facts


def _site(profile: Profile, run: Table, origin: int) -> _Facts:
    [one], facts = run._rows(), []
    if "stream" in one and (row := launch_call(profile, run, 0)) is not None:
        [call] = profile.calls._take(slice(row, row + 1))._rows()
        start, length = call["start_ns"] - origin, call["end_ns"] - call["start_ns"]
        facts.append(("Call", clipped(call["name"], _WIDTH)))
        facts += [("Call start", instant(start)), ("Call duration", duration(length))]
    source = profile._source
    if line := one.get("line"):
        facts.append((f"Line {line}", clipped(source.text(line).strip(), _WIDTH)))
    if line := one.get("inner_line"):
        file = one["inner_file"]
        text = source.text(line, file).strip() or f"{file}, line {line}"
        facts.append(("Inner line", clipped(text, _WIDTH)))
    return facts


def _shape(one: _Row, is_bound: bool) -> _Facts:
    facts = []
    for part in ("grid", "block"):
        sizes = [one.get(f"{part}_{axis}") for axis in "xyz"]
        if all(sizes):
            facts.append((part.capitalize(), " \N{MULTIPLICATION SIGN} ".join(map(str, sizes))))
    if threads := one.get("threads"):
        facts.append(("Threads", f"{threads:,}"))
    if registers := one.get("registers"):
        facts.append(("Registers", f"{registers} per thread"))
    for label, column in (("Shared memory", "shared_bytes"), ("Local memory", "local_bytes")):
        if (size := one.get(column)) is not None:
            facts.append((label, quantity(size, "byte")))
    if (occupancy := one.get("occupancy")) is not None:
        level = f"{AT_MOST if is_bound else ''}{quantity(occupancy * 100, '%')} in theory"
        limit = clipped(one.get("occupancy_limit") or "", 40)
        facts.append(("Occupancy", f"{level}, limited by {limit}" if limit else level))
    if (waves := one.get("waves")) is not None:
        facts.append(("Waves", (AT_LEAST if is_bound else "") + number(waves)))
    if (fill := one.get("unit_fill")) is not None:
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
