"""What the host was running, as events for the timeline."""

import numpy as np

from gpuprof_nb._analysis.host.frames import CallTree
from gpuprof_nb._analysis.prediction.simulator import LAUNCH_GAP_NS
from gpuprof_nb._model import Array, Table
from gpuprof_nb._model.intervals import cut_to, reach_of, union, without
from gpuprof_nb._model.stacks import ThreadState, stacks_of
from .lanes import Events

STATES = {
    ThreadState.RUNNING: "",
    ThreadState.GIL: "waiting for the GIL",
    ThreadState.LOCK: "waiting on a lock",
    ThreadState.IO: "waiting for input or output",
    ThreadState.PROCESS: "waiting for a process",
    ThreadState.SLEEP: "asleep",
    ThreadState.BLOCKED: "blocked",
}
"""An event's code is its frame times the number of these, plus its state's place among them."""


def line_runs(calls: Events, host: Table, tree: CallTree) -> Events:
    """Joins the calls of each line, whose codes are lines. Samples fill the longer gaps."""
    runs = _joined(calls.in_order(), LAUNCH_GAP_NS)
    lines = tree.cell_lines[stacks_of(host)]
    sampled = host["main"] & (lines > 0)
    if not sampled.any():
        return runs
    starts, ends = host["start_ns"][sampled], host["end_ns"][sampled]
    gaps = without((starts[:1], ends.max(keepdims=True)), union(runs.starts, runs.ends))
    long = gaps[1] - gaps[0] > LAUNCH_GAP_NS
    rows, starts, ends = cut_to((gaps[0][long], gaps[1][long]), starts, ends)
    both = Events(
        np.append(runs.starts, starts),
        np.append(runs.ends, ends),
        np.append(runs.codes, lines[sampled][rows]),
    )
    return _joined(both.in_order(), LAUNCH_GAP_NS)


def python_runs(host: Table, tree: CallTree) -> tuple[Events, Array]:
    """Each thread's time by phase, or else by innermost function. Also gives the threads."""
    shown = np.array([node.entry if node.phase else node.named for node in tree.nodes])
    host = host.take(np.argsort(host["thread"], kind="stable"))
    host = host.take(shown[stacks_of(host)] >= 0)
    frames, states = shown[stacks_of(host)], host.text("state")
    places = [[*STATES].index(each) if each in STATES else 0 for each in states.values]
    # A phase is one bar, however often it blocks for a moment.
    is_plain = tree.where(lambda node: not node.phase)[frames]
    codes = frames * len(STATES) + np.array(places, np.int64)[states.codes] * is_plain
    threads, events = host["thread"], Events(host["start_ns"], host["end_ns"], codes)
    firsts = np.flatnonzero(_opens(events, 0) | (np.diff(threads, prepend=-1) != 0))
    return _merged(events, firsts), threads[firsts]


def python_name(tree: CallTree, code: int) -> str:
    frame, place = divmod(code, len(STATES))
    node, state = tree.nodes[frame], [*STATES.values()][place]
    name = node.phase.value if node.phase else tree.name(frame)
    if node.user == frame and not node.phase:
        name = tree.code(frame) or f"{name}, line {node.line}"
    return f"{name} ({state})" if state else name


def _joined(events: Events, gap_ns: int) -> Events:
    return _merged(events, np.flatnonzero(_opens(events, gap_ns)))


def _opens(events: Events, gap_ns: int) -> Array:
    opens = np.ones(len(events), bool)
    opens[1:] = events.codes[1:] != events.codes[:-1]
    reach = reach_of(events.ends) if gap_ns else events.ends
    opens[1:] |= events.starts[1:] - reach[:-1] > gap_ns
    return opens


def _merged(events: Events, firsts: Array) -> Events:
    if not len(events):
        return events
    ends = np.maximum.reduceat(events.ends, firsts)
    return Events(events.starts[firsts], ends, events.codes[firsts])
