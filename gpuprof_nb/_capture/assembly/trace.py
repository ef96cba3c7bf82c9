"""Turns records into a profile: joins work to its calls, and keeps what the session asked for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from gpuprof_nb._analysis.kernel_kinds import with_categories
from gpuprof_nb._analysis.occupancy import occupancy_notes, with_occupancy
from gpuprof_nb._model import TABLES, Array, Device, ProfileData, Table, Text
from gpuprof_nb._model.device import devices_in
from gpuprof_nb._model.groups import compact, rows_of
from gpuprof_nb._model.intervals import contains, union, without
from gpuprof_nb._model.runtimes import runtime_of
from gpuprof_nb._model.schema import LAUNCH_SHAPE, as_fields
from gpuprof_nb._model.stacks import unreadable_samples
from gpuprof_nb._model.table import Column, where_known
from gpuprof_nb._model.waits import waited
from gpuprof_nb._slicing import end_slice
from .. import native
from ..backends import BACKENDS, linked_calls
from ..backends.base import Trace
from ..backends.counter_sets import Counter
from ..frameworks.pytorch.modules import Modules
from ..native import backend_of
from ..options import ALL_CALLS, LAUNCH_CALLS, Options
from ..origin import Origin
from . import own_threads
from .allocations import Allocations, MemoryFacts
from .compilations import compilation_ranges
from .measurements import counter_table, metric_table
from .ranges import in_one_table, marked_ranges, operator_ranges, suspensions, with_module_ranges
from .records import Records, decoded
from .sites import Sites, replay_key

_CUT_SHORT = "The wait for the device was cut short"
_UNSEEN_CAPTURE = (
    "Some kernels ran in a CUDA graph whose capture was not seen, so they have only the line that "
    "replayed it. Capture it in a profiled cell or session. With PyTorch, CuPy or JAX, and CUDA "
    "12.6 or later, any cell after %load_ext gpuprof_nb will do. If the graph has a WHILE node "
    "or launches work from the device, some of that is missing."
)
_NO_CALL = -1
_FEW_SAMPLES = 10
_MOST_TIMES_USUAL = 20


@dataclass(frozen=True)
class Capture:
    """All that a profile is made from."""

    records: Records
    options: Options
    origin: Origin
    start_ns: int
    end_ns: int
    notes: Sequence[str]
    text: Callable[[int], str]
    device: Callable[[str, int], Device]
    counters: Mapping[str, Sequence[Counter]] = field(default_factory=dict)
    """By back end."""
    resource_calls: frozenset[str] = frozenset()
    main_thread: int = 0
    """The kernel's id of the thread that started the session."""
    modules: Modules = field(default_factory=Modules)
    memory: MemoryFacts = field(default_factory=MemoryFacts)
    explains_emptiness: bool = True
    """Not where this is only a part of what a session collected."""


def assemble(capture: Capture) -> ProfileData:
    profile = with_categories(_Assembly(capture).profile())
    return replace(profile, ranges=with_module_ranges(profile)) if capture.options.ops else profile


class _Assembly:
    def __init__(self, capture: Capture) -> None:
        self.capture, self.records, self.options = capture, capture.records, capture.options
        self.windows = self.records.windows_of("TRACE")
        calls = self.records.calls
        is_ours = calls["role"] == native.constant("OWN_TIME")
        self.own_time = calls[is_ours][contains(*self.windows, calls["start_ns"][is_ours])]
        self.calls = _in_order(linked_calls(calls[~is_ours] if is_ours.any() else calls))
        self.call_names = decoded(self.calls["name"], capture.text)
        self.own_calls = contains(*self.windows, self.calls["start_ns"])
        runs = (
            self.records.host_runs if self.options.host_interval_ns else self.records.host_runs[:0]
        )
        # Another session may be the one that asked for them.
        changes = self.records.allocations[: None if self.options.memory else 0]
        self.allocations = Allocations(
            replace(self.records, allocations=changes), self.windows, capture.memory
        )
        self.sites = Sites(
            self.calls,
            runs,
            capture.main_thread,
            self.records,
            capture.origin,
            capture.text,
            capture.modules,
            self._replays(),
            self.allocations.sites,
        )

    def _replays(self) -> Array:
        keys = [np.empty(0, np.int64)]
        for work in (self.records.kernels, self.records.transfers):
            if len(rows := np.flatnonzero(work["captured"])):
                calls = self._launch_rows(work["correlation"][rows])
                sites = np.append(self.calls["site"], np.uint32(0))[calls]
                keys.append(np.unique(replay_key(sites, work["captured"][rows])))
        return np.unique(np.concatenate(keys))

    def profile(self) -> ProfileData:
        kernels, kernel_calls = self._work("kernels", (*LAUNCH_SHAPE, "graph", "replayed"))
        kernels = kernels.with_columns(replayed=np.asarray(kernels["replayed"], bool))
        transfers, transfer_calls = self._work("transfers", ("bytes",))
        end_slice()
        notes = [*self.capture.notes, *map(self.capture.text, self.records.notes["text"].tolist())]

        unanswered = self._has_role("OWES_WORK") & self.own_calls
        for calls in (kernel_calls, transfer_calls):
            unanswered[calls[calls != _NO_CALL]] = False
        missing = int(unanswered.sum())
        if missing and not any(note.startswith(_CUT_SHORT) for note in notes):
            notes.append(
                f"The device gave no record for {missing:,} of the launches. That happens when "
                "they fail or never finish, when another profiler, such as torch.profiler, runs "
                "at the same time, and when another thread is loading their kernel as tracing "
                "begins."
            )

        unfiltered, launched = kernels, len(kernels)
        if self.options.kernels:
            kernels = kernels.take(kernels.text("name").where(self.options.kernels.keeps))
        devices = self._devices(kernels, transfers)
        trace = Trace(
            *(unfiltered, transfers, self.calls, self.call_names, kernel_calls, devices),
            counted_ids=self.records.counters["correlation"]
            if self.capture.counters
            else np.empty(0),
            sampled=bool(self.options.pc),
            wall_ns=self.capture.end_ns - self.capture.start_ns,
        )
        notes += [note for backend in BACKENDS.values() for note in backend.trace_notes(trace)]
        has_more = len(transfers) or notes or len(self.allocations.sites)
        has_more = has_more or "refusals" in self.capture.memory.tables
        unexplained = len(kernels) == 0 and (launched or not has_more)
        if unexplained and self.capture.explains_emptiness:
            notes.append(self._why_no_kernels(launched))

        kernels = with_occupancy(kernels, devices)
        kernels = kernels.with_columns(category=Text.repeated("", len(kernels)))
        notes += occupancy_notes(kernels, devices)
        notes += [*self._unserved_modes(devices), *self.sites.notes, *self._unseen_captures()]
        notes += self._unseen_allocations(devices)

        listed = self._listed_calls()
        ends, synchronises = self.calls["end_ns"], self._has_role("WAITS")
        waits = waited(self.call_names, ends, synchronises, transfers, transfer_calls)
        observed = without(self.windows, union(self.own_time["start_ns"], self.own_time["end_ns"]))
        # The first window opens while the session is still starting, which is not the user's time.
        starting = np.zeros(1, np.int64), np.array([self.capture.start_ns])
        text = self.capture.text
        host = self.sites.host(without(observed, starting))
        own_time = [
            (text(each["name"]), each["start_ns"], each["end_ns"]) for each in self.own_time
        ]
        beside = own_threads.held_up(without(observed, starting), self.records.host_runs)
        own_time += [(own_threads.NAME, *span) for span in zip(*beside, strict=True)]
        own_time.sort(key=lambda row: row[1])
        notes += _unreadable_notes(host)
        tables = {
            "kernels": kernels,
            "transfers": transfers,
            "calls": self._call_table(listed),
            "ranges": self._ranges(),
            "suspensions": suspensions(self.records.marks, self.windows, self.capture.end_ns),
            "counters": counter_table(self.records.counters, kernels, self.capture.counters, text),
            "metrics": metric_table(self.records.metrics, self.records.windows_of("METRICS"), text),
            "waits": self.sites.with_sampled_waits(self._call_table(waits), host),
            "chores": self._call_table(self._named(self.capture.resource_calls) & ~listed),
            "windows": Table(dict(zip(("start_ns", "end_ns"), observed, strict=True))),
            "own_time": TABLES["own_time"].of_rows(own_time),
            "overhead": self._overhead(),
            "frames": self.sites.frames,
            "host": host,
            "compilations": self.sites.compilations,
            "faults": TABLES["faults"].of_rows(
                [(time, text(error)) for time, error in self.records.faults[:1].tolist()]
            ),
            **self.allocations.tables(self.sites),
            **self.capture.memory.tables,
        }
        end_slice()
        source = self.sites.finished(tables)
        return ProfileData(
            **as_fields(tables),
            start_ns=self.capture.start_ns,
            end_ns=self.capture.end_ns,
            devices=devices,
            # A record that the vendor reports as lost also leaves its launch unanswered.
            dropped=max(missing, int(self.records.notes["dropped"].sum())),
            notes=list(dict.fromkeys(notes)),
            filtered=len(kernels) < launched,
            source=source,
        )

    def _overhead(self) -> Table:
        timed = self.calls["own_time"][self.own_calls & (self.calls["own_time"] > 0)]
        if not len(timed):
            return TABLES["overhead"].empty
        # A thread that lost its core, or had a kernel replayed, says nothing of other launches.
        timed = timed[timed <= np.median(timed) * _MOST_TIMES_USUAL]
        spent = int(timed.sum(dtype=np.int64)) * native.constant("OWN_TIME_NS")
        return TABLES["overhead"].of_rows([(len(timed), spent)])

    def _has_role(self, role: str) -> Array:
        found: Array = self.calls["role"] & native.constant(role) != 0
        return found

    def _work(self, table: str, sizes: Sequence[str]) -> tuple[Table, Array]:
        """The work that was launched in the session's windows, and the row of each one's call."""
        work = _in_order(getattr(self.records, table))
        if len(work) == 0:
            return TABLES[table].empty, np.empty(0, np.int32)
        calls = self._launch_rows(work["correlation"])
        matched = calls != _NO_CALL
        own = np.append(self.own_calls, False)[calls]
        if not matched.all():
            own[~matched] = self._launched_unseen(work[~matched])
        if not own.all():
            work, calls = work[own], calls[own]

        backends = np.array(native.backend_names(), object)
        columns: dict[str, Column] = {
            "name": decoded(work["name"], self.capture.text),
            "start_ns": work["start_ns"],
            "end_ns": work["end_ns"],
            "backend": Text(backend_of(work["correlation"]).astype(np.int8), backends),
            "device": compact(work["device"].astype(np.int32)),
            "stream": work["stream"],
            "correlation": work["correlation"],
            **self.sites.columns(calls, work["captured"]),
            **{name: _measured(work[name]) for name in sizes},
        }
        return Table(columns), calls

    def _launch_rows(self, ids: Array) -> Array:
        launches, seen = self._has_role("LAUNCHES"), self.calls["correlation"]
        # A run of launches that each gave one piece of work, in order, needs no search.
        if np.count_nonzero(launches) == len(ids) and (ids[1:] > ids[:-1]).all():
            rows: Array = np.flatnonzero(launches).astype("i4" if len(seen) < 2**31 else "i8")
            if (seen[rows] == ids).all():
                return rows
        return rows_of(np.where(launches, seen, -1), ids)

    def _launched_unseen(self, work: Array) -> Array:
        """Which work with no call is ours, having come through a function that is not reported.

        The rest was queued before the session began, as its lower correlation shows.
        """
        ids, seen = work["correlation"], np.sort(self.calls["correlation"])
        earlier = np.append(-1, seen)[np.searchsorted(seen, ids, "right")]
        ours: Array = (backend_of(earlier) == backend_of(ids)) & contains(
            *self.windows, work["start_ns"]
        )
        return ours

    def _named(self, chosen: frozenset[str]) -> Array:
        return self.call_names.where(lambda name: name in chosen)

    def _listed_calls(self) -> Array:
        chosen = self.options.calls
        if ALL_CALLS in chosen:
            return np.ones(len(self.calls), bool)
        listed = self._named(frozenset(chosen))
        return listed | (self.calls["role"] != 0) if LAUNCH_CALLS in chosen else listed

    def _call_table(self, chosen: Array) -> Table:
        rows = np.flatnonzero(chosen & self.own_calls)
        if len(rows) == 0:
            return TABLES["calls"].empty
        calls = self.calls if len(rows) == len(self.calls) else self.calls.take(rows)
        plain = {name: calls[name] for name in ("start_ns", "end_ns", "thread", "correlation")}
        table = Table({"name": self.call_names[rows], **plain, **self.sites.columns(rows)})
        return table.with_columns(layer=native.layers_of(calls))

    def _ranges(self) -> Table:
        records, text = self.records, self.capture.text
        # Another session may be the one that asked for operators.
        operations = records.operations if self.options.ops else records.operations[:0]
        return in_one_table(
            [
                marked_ranges(records.marks, self.windows, self.capture.end_ns, text),
                compilation_ranges(self.sites.compilations),
                operator_ranges(operations, self.windows, self.sites.compilations, text),
            ]
        )

    def _unseen_captures(self) -> list[str]:
        kernels = self.records.kernels
        unseen = kernels[(kernels["graph"] != 0) & (kernels["captured"] == 0)]
        is_cudas = np.array(native.backend_names())[backend_of(unseen["correlation"])] == "cuda"
        ours = np.append(self.own_calls, False)[self._launch_rows(unseen["correlation"])]
        return [_UNSEEN_CAPTURE] if (is_cudas & ours).any() else []

    def _unseen_allocations(self, devices: Sequence[Device]) -> list[str]:
        return [
            f"On {device.name}, --memory records only the blocks of PyTorch's and CuPy's pools."
            for device in devices
            if self.options.memory and not runtime_of(device.backend).reports_allocations
        ]

    def _devices(self, *tables: Table) -> list[Device]:
        return [self.capture.device(*place) for place in devices_in(*tables)]

    def _unserved_modes(self, devices: Sequence[Device]) -> list[str]:
        notes = []
        counters = self.capture.counters
        for device in devices:
            reasons = dict(device.why_not)
            if counters and "counters" in device.modes and device.backend not in counters:
                reasons["counters"] = "It offers none of those named. gp.counters() lists its own."
            notes += [
                f"There are no {mode} for {device.name}. {reasons[mode]}"
                for mode in self.options.modes
                if mode in reasons
            ]
        return notes

    def _why_no_kernels(self, launched: int) -> str:
        if launched:
            return f"{launched:,} kernels ran, but none matches --kernel or --kernel-list."
        if len(self.windows[0]) == 0:
            return (
                "The session never collected: it was paused throughout, or its --delay had not "
                "passed. Call gp.resume() in the cell, or shorten the delay."
            )
        return (
            "No GPU work was seen while the session was collecting. If the code does launch "
            'some, "gpuprof doctor" says what can be collected here.'
        )


def _unreadable_notes(host: Table) -> list[str]:
    """The flame graph counts them however few they are."""
    missed = unreadable_samples(host)
    if missed < max(_FEW_SAMPLES, host["samples"].sum() / 20):
        return []
    return [
        f"{missed:,} samples of the host could not be read, as the stack changed meanwhile. "
        "Their time is on no line."
    ]


def _in_order(records: Array) -> Array:
    """Sorts in place, since a sorted copy would set the session's peak memory."""
    starts = records["start_ns"]
    if not (starts[1:] >= starts[:-1]).all():
        order = np.argsort(starts, kind="stable")
        moved = np.flatnonzero(order != np.arange(len(order)))
        sources = order[moved]
        for name in records.dtype.names or ():
            records[name][moved] = records[name][sources]
    return records


def _measured(sizes: Array) -> Array:
    # 16-bit sizes would overflow in a product such as block_x * registers.
    return where_known(compact(sizes.astype(np.int32)) if sizes.itemsize < 4 else sizes)
