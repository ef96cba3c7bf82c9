"""Where a profile is to be saved, checked before any work is done."""

import os
from dataclasses import dataclass
from pathlib import Path

from gpuprof_nb._model import ProfilerError

ENDINGS = (".gpuprof", ".json", ".json.gz", ".csv", ".parquet", ".occupancy", ".html", ".md")


def ending_of(path: Path) -> str | None:
    return next((each for each in ENDINGS if path.name.lower().endswith(each)), None)


@dataclass(frozen=True)
class Target:
    path: Path
    ending: str

    @classmethod
    def of(cls, given: str | os.PathLike[str]) -> "Target":
        try:
            # The profiled code may change the working folder.
            path = Path(given).expanduser().absolute()
        except TypeError:
            raise ProfilerError(
                f"Saving needs the path of a file, not {type(given).__name__}."
            ) from None
        ending = ending_of(path)
        if not ending:
            raise ProfilerError(f"Cannot write {given}: end its name with {', '.join(ENDINGS)}.")
        if not os.path.isdir(path.parent):
            raise ProfilerError(f"Cannot write {given}: there is no such folder. Make it first.")
        if not os.access(path.parent, os.W_OK):
            raise ProfilerError(f"Cannot write {given}: its folder is read-only. Choose another.")
        return cls(path, ending)
