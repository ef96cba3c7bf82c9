"""Merges the files of many processes, one at a time, keeping a digest of each."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from gpuprof_nb._analysis.ranks import Member, MergedProfile, digest_of, merged
from gpuprof_nb._analysis.ranks.members import ranks_named
from gpuprof_nb._analysis.ranks.relabelling import Numbering
from gpuprof_nb._model import Process, Profile, ProfilerError
from gpuprof_nb._model.joining import joined
from gpuprof_nb._model.progress import progress_bar
from gpuprof_nb._model.units import listed
from .imported import NO_WORK

_Load = Callable[[Path], Profile]
_RANK_IN_NAME = re.compile(r"rank[-_]?(\d{1,9})(?!\d)", re.IGNORECASE)
_STRAY = re.compile(
    r"^\.|^(gpuprof|ranks)\.json$|\.(digest|ipynb|html|parquet|py|md|log|out|err|sh|png)$"
    r"|(agent_info|_stats)\.csv(\.gz)?$"
)
_ROCPROF = re.compile(
    r"(.*?)(kernel_trace|counter_collection|memory_copy_trace|(?:hip|hsa|marker|rccl)_api_trace"
    r"|pc_sampling_\w+)\.csv(?:\.gz)?"
)
_NAMED = 5


@dataclass(frozen=True)
class _Found:
    path: Path
    member: Member
    ranked: bool
    """Whether the content or the name gave its rank."""


def load_folder(folder: Path, load: _Load) -> Profile:
    entries = sorted(folder.iterdir(), key=_natural_order)
    strays = [path for path in entries if _STRAY.search(path.name) or not path.is_file()]
    notes = [f"Skipped what is no rank's profile: {_names(strays)}."] if strays else []
    found = _read(sorted({*entries} - {*strays}, key=_natural_order), load, notes)
    unranked = [each.path for each in found if not each.ranked]
    if 0 < len(unranked) < len(found):
        # Beside the ranks' own files, these are likely to be exports of them.
        notes.append(f"Skipped what names no rank: {_names(unranked)}.")
        found = [each for each in found if each.ranked]
    return _merged(found, notes, f"Cannot load {folder}. It holds no profile.")


def load_files(paths: Sequence[Path], load: _Load) -> Profile:
    for path in paths:
        if not path.is_file():
            problem = "It is not a regular file" if path.exists() else "There is no such file"
            raise ProfilerError(f"Cannot load {path}. {problem}. List one file for each rank.")
    notes: list[str] = []
    return _merged(_read(paths, load, notes), notes, "Cannot load the list. It has no profile.")


def _read(paths: Sequence[Path], load: _Load, notes: list[str]) -> list[_Found]:
    """In the order in which they are preferred, should two have one rank."""
    stated: list[_Found] = []
    others, earlier_merges = [], []
    for files in progress_bar(_by_process(paths, notes), desc="Merging", unit="rank", delay=1):
        # The working folder may have changed by the time that the events are asked for.
        fetch = partial(_load_process, [path.absolute() for path in files], load)
        try:
            profile = fetch()
        except ProfilerError as error:
            # Notes get shared, so they name no folder.
            problem = str(error).replace(f"{files[0].absolute().parent}{os.sep}", "")
            notes.append(f"A file was skipped. {problem}")
            continue
        if isinstance(profile, MergedProfile):
            earlier_merges += [_Found(files[0], member, True) for member in profile._members]
            notes += profile._own_notes
        elif process := profile._process:
            stated.append(_Found(files[0], Member(process, digest_of(profile), fetch), True))
        else:
            named = _RANK_IN_NAME.search(files[0].name)
            member = Member(Process(int(named[1]) if named else 0), digest_of(profile), fetch)
            others.append(_Found(files[0], member, bool(named)))
        del profile
    return [*stated, *others, *earlier_merges]


def _merged(found: list[_Found], notes: list[str], if_none: str) -> Profile:
    if not found:
        raise ProfilerError(" ".join([if_none, *notes[:_NAMED]]))
    members: dict[int, Member] = {}
    repeats = []
    for each in found:
        rank = each.member.process.rank
        if each.ranked and members.setdefault(rank, each.member) is not each.member:
            repeats.append(each)
    if repeats:
        ranks = ranks_named(each.member.process.rank for each in repeats)
        left_out = _names([*dict.fromkeys(each.path for each in repeats)])
        notes.append(f"There are duplicate profiles of {ranks}. Left out: {left_out}.")
    numbering = Numbering()
    numbering.claim(members)
    unranked = [each for each in found if not each.ranked]
    for each in unranked:
        rank = numbering.claim([0])[0]
        members[rank] = replace(each.member, process=Process(rank))
    if len(found) > 1 and unranked:
        names = _names([each.path for each in unranked])
        notes.append(f"What names no rank took the free numbers in this order: {names}.")
    return merged(members.values(), dict.fromkeys(notes))


def _by_process(paths: Sequence[Path], notes: list[str]) -> list[list[Path]]:
    """rocprofv3 writes a CSV file for each kind of record, under a prefix for each process."""
    groups: dict[object, dict[str, Path]] = defaultdict(dict)
    for place, path in enumerate(paths):
        match = _ROCPROF.fullmatch(path.name)
        groups[(path.parent, match[1]) if match else place][match[2] if match else ""] = path
    repeats = [
        kinds.pop("counter_collection")
        for kinds in groups.values()
        if {"counter_collection", "kernel_trace"} <= kinds.keys()
    ]
    if repeats:
        notes.append(
            f"Skipped {_names(repeats)}, as the kernel trace has the same kernels. For the "
            "counters, load a list of those files alone."
        )
    return [list(kinds.values()) for kinds in groups.values()]


def _load_process(paths: Sequence[Path], load: _Load) -> Profile:
    parts = [load(path) for path in paths]
    if len(parts) == 1:
        return parts[0]
    whole, timed = joined(parts), [part for part in parts if part.end_ns]
    worked = any(NO_WORK not in part.notes for part in parts)
    return replace(
        whole,
        start_ns=min((part.start_ns for part in timed), default=0),
        notes=[note for note in whole.notes if not (worked and note == NO_WORK)],
    )


def _natural_order(path: Path) -> tuple[bool, list[str]]:
    """Our own format first, as it holds most, and then with 2 ahead of 10."""
    words = re.split(r"(\d+)", path.name)
    return path.suffix != ".gpuprof", [word.zfill(20) if word.isdigit() else word for word in words]


def _names(paths: Sequence[Path]) -> str:
    return listed([path.name for path in paths], _NAMED)
