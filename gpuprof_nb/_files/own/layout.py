"""What the members of a .gpuprof file are called, and what each holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec

from ..._device import Device
from ..._process import Process
from ..._profile import TABLES, Profile, SampledCode, Source
from ..._table import Table

VERSION = 2
HEADER = "gpuprof.json"
_PRIVATE_TABLES = ("waits", "chores", "windows")
STORED_TABLES = (*TABLES, *_PRIVATE_TABLES, "instructions")


@dataclass(frozen=True)
class Header:
    version: int
    format: str = "gpuprof"


@dataclass(frozen=True)
class Part:
    """All that is not a table. It follows its part's tables, and so shows that they are whole."""

    last: bool
    rows: dict[str, int]
    start_ns: int
    end_ns: int
    dropped: int
    notes: list[str]
    devices: list[Device]
    source: Sequence[str]
    shown: tuple[int, int]
    inner_sources: Mapping[str, Sequence[str]]
    kernel_sources: Mapping[str, Sequence[str]]
    lost_samples: int
    process: Process | None = None
    filtered: bool = False

    @classmethod
    def of(cls, profile: Profile, *, last: bool) -> "Part":
        source, code = profile._source, profile._code
        return cls(
            last,
            {name: len(table) for name, table in tables_of(profile).items()},
            int(profile.start_ns),
            int(profile.end_ns),
            int(profile.dropped),
            profile.notes,
            profile.devices,
            source.lines,
            (source.shown.start, source.shown.stop),
            source.inner,
            code.files,
            int(code.lost_samples),
            profile._process,
            profile._filtered,
        )

    def profile(self, tables: dict[str, Table]) -> Profile:
        instructions = tables.pop("instructions")
        tables |= {f"_{name}": tables.pop(name) for name in _PRIVATE_TABLES}
        shown = range(max(self.shown[0], 0), min(self.shown[1], len(self.source) + 1))
        return Profile(
            **tables,
            start_ns=self.start_ns,
            end_ns=self.end_ns,
            devices=self.devices,
            dropped=self.dropped,
            notes=self.notes,
            _filtered=self.filtered,
            _source=Source(self.source, shown, self.inner_sources),
            _code=SampledCode(instructions, self.kernel_sources, self.lost_samples),
            _process=self.process,
        )


def tables_of(profile: Profile) -> dict[str, Table]:
    return {
        **{name: getattr(profile, name) for name in TABLES},
        **{name: getattr(profile, f"_{name}") for name in _PRIVATE_TABLES},
        "instructions": profile._code.instructions,
    }


def as_json(value: object) -> bytes:
    return msgspec.json.encode(value)
