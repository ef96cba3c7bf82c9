"""`gpuprof show` and `gpuprof convert`."""

import json
from pathlib import Path

from gpuprof_nb._analysis.ranks import MergedProfile
from gpuprof_nb._files.target import Target
from gpuprof_nb._model.names import printable
from gpuprof_nb._model.schema import PUBLIC_TABLES


def show(file: Path, as_json: bool) -> int:
    from gpuprof_nb._files.loading import load

    profile = load(file)
    if as_json:
        counts = {name: profile._count(name) for name in PUBLIC_TABLES}
        rest = {"dropped": profile.dropped, "notes": profile.notes}
        if isinstance(profile, MergedProfile):
            rest["ranks"] = profile.ranks()._rows()
        print(json.dumps(counts | rest | {"summary": profile.summary()._rows()}))
    else:
        print(repr(profile))
    return 0


def convert(file: Path, out: Path, table: str | None, separator: str | None) -> int:
    from gpuprof_nb._files.loading import load

    Target.of(out)  # A bad name is refused before the long part.
    profile = load(file)
    profile.save(out, table=table, separator=separator)
    for note in profile.notes:
        print(f"Note: {printable(note)}")
    return 0
