"""The profile of many processes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

from gpuprof_nb._model import TABLES, Profile, ProfilerError, Source, Table
from gpuprof_nb._model.joining import joined, overlaid
from gpuprof_nb._model.schema import TableSpec, as_fields
from ..findings import Finding
from .clocks import Offset, aligned
from .folding import folded_findings, folded_notes, missing_ranks
from .kernel_times import merged_summary
from .members import Member, fetched, ranks_named
from .overview import merged_lines, rank_table, span_of
from .relabelling import Numbering, Relabelling


def merged(members: Iterable[Member], notes: Iterable[str] = ()) -> MergedProfile:
    """Of two members with one rank, the first is kept."""
    by_rank: dict[int, Member] = {}
    repeated = []
    for member in members:
        if member.process.rank in by_rank:
            repeated.append(member.process.rank)
        by_rank.setdefault(member.process.rank, member)
    given = list(notes)
    if not by_rank:
        raise ProfilerError(" ".join(["There is no rank's profile to merge.", *given[:5]]))
    if repeated:
        given.append(f"There are duplicate profiles of {ranks_named(repeated)}. The first is used.")
    return _merged([by_rank[rank] for rank in sorted(by_rank)], given)


def _merged(members: Sequence[Member], notes: Sequence[str]) -> MergedProfile:
    offsets, clock_notes = aligned(members)
    digests, numbering = [member.digest for member in members], Numbering()
    numbers = [numbering.claim(digest.device_numbers) for digest in digests]
    start, end = span_of(members, [offset.ns for offset in offsets])
    source, source_notes = _source_of(members)
    derived = [*missing_ranks(members), *clock_notes, *source_notes, *folded_notes(members)]
    events = _Events(members, offsets, numbers)
    return MergedProfile(
        **as_fields(dict.fromkeys(TABLES, events.table)),
        start_ns=start,
        end_ns=end,
        devices=[
            replace(device, index=own[device.index])
            for digest, own in zip(digests, numbers, strict=True)
            for device in digest.devices
        ],
        dropped=sum(digest.dropped for digest in digests),
        notes=[*notes, *derived],
        _source=source,
        _members=members,
        _offsets=offsets,
        _events=events,
        _derived_notes=derived,
    )


@dataclass
class _Events:
    """Every rank's events, which are fetched when they are first asked for."""

    members: Sequence[Member]
    offsets: Sequence[Offset]
    device_numbers: Sequence[dict[int, int]]

    @cached_property
    def whole(self) -> Profile:
        relabelled = Relabelling()
        ranks = zip(self.members, self.offsets, self.device_numbers, strict=True)
        return joined(
            [
                relabelled(fetched(each), each.process.rank, offset.ns * each.digest.timed, numbers)
                for each, offset, numbers in ranks
            ]
        )

    def table(self, spec: TableSpec) -> Table:
        return spec.__get__(self.whole, Profile)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MergedProfile(Profile):
    """Its overview needs only a digest of each rank."""

    _members: Sequence[Member]
    _offsets: Sequence[Offset]
    _events: _Events
    _derived_notes: Sequence[str]
    _is_merged = True

    @property
    def _lacks_start_times(self) -> bool:
        return not any(member.digest.timed for member in self._members)

    @property
    def _own_notes(self) -> list[str]:
        """Those that another merge of the same members would not make again."""
        derived = set(self._derived_notes)
        return [note for note in self.notes if note not in derived]

    def _count(self, table: str) -> int:
        return sum(member.digest.rows.get(table, 0) for member in self._members)

    def _with_events(self) -> Profile:
        whole = self._events.whole
        own = {each.name: getattr(self, each.name) for each in fields(Profile)}
        source = replace(self._source, inner=whole._source.inner)
        return replace(Profile(**own), _source=source, _code=whole._code, _filtered=whole._filtered)

    def rank(self, rank: int) -> Profile:
        for member in self._members:
            if member.process.rank == rank:
                return replace(fetched(member), _process=member.process)
        known = ranks_named(member.process.rank for member in self._members)
        raise ProfilerError(f"There is no rank {rank!r}. The profile has {known}.")

    def ranks(self) -> Table:
        return rank_table(self._members, self._offsets)

    def _by_name(self) -> Table:
        """One row per kernel name, over all ranks. The median is within 1%."""
        digests = [member.digest for member in self._members]
        return merged_summary([each.summary for each in digests], [each.sketch for each in digests])

    def _all_lines(self) -> Table:
        return merged_lines(self._members, self._source)

    def findings(self) -> list[Finding]:
        """The ranks' findings, once for each kind and line, and any straggler."""
        return folded_findings(self._members, self._offsets)


def _source_of(members: Sequence[Member]) -> tuple[Source, list[str]]:
    first = next((member for member in members if member.digest.source), members[0])
    lines, differing = first.digest.source, []
    for member in members:
        own = member.digest.source
        if own == lines:
            continue
        if any(a and b and a != b for a, b in zip(own, lines, strict=False)):
            differing.append(member.process.rank)
        else:
            lines = overlaid([lines, own])
    notes = []
    if differing:
        notes.append(
            f"The source shown is that of rank {first.process.rank}. Other code ran on "
            f"{ranks_named(differing)}, and its times are counted by line number all the same."
        )
    return Source(lines, range(*first.digest.shown)), notes
