"""`--baseline`: finds the earlier profile before the code runs, and shows the change after."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gpuprof_nb._model import Profile, ProfilerError
from gpuprof_nb._model.errors import suggestion

if TYPE_CHECKING:
    from gpuprof_nb._views.comparison import Comparison

_FIRST_RUN = "There is no earlier run to compare with. This one is the baseline for the next."


def compare(a: Any, b: Any) -> Comparison:
    from gpuprof_nb._views.comparison import Comparison

    return Comparison(_as_profile(a), _as_profile(b))


def _as_profile(source: Any) -> Profile:
    from gpuprof_nb._files.loading import load

    if isinstance(source, Profile):
        return source
    if not isinstance(source, str | os.PathLike | list | tuple):
        raise ProfilerError(
            f"A comparison needs a profile or the path of one, not {_described(source)}."
        )
    path: Any = source
    return load(path)


@dataclass(frozen=True)
class Baseline:
    profile: Profile | None
    """None on the first run of a cell that compares with its own previous run."""

    @classmethod
    def in_file(cls, path: str | None) -> Baseline | None:
        return None if path is None else cls(_as_profile(path))

    @classmethod
    def named(
        cls, name: str | None, variables: Mapping[str, Any], output: str | None
    ) -> Baseline | None:
        if name is None:
            return None
        if isinstance(variables.get(name), Profile):
            return cls(variables[name])
        if os.path.exists(os.path.expanduser(name)):
            return cls.in_file(name)
        if name in variables:
            raise ProfilerError(
                f"--baseline needs a profile, and {name} holds {_described(variables[name])}."
                " Name a variable that -o filled, or a saved profile."
            )
        if name == output:
            return cls(None)
        profiles = [key for key, value in variables.items() if issubclass(type(value), Profile)]
        raise ProfilerError(
            f"--baseline found no variable or file named {name!r}.{suggestion(name, profiles)}"
            " Keep a run with -o NAME or --save PATH first."
        )

    def show(self, profile: Profile) -> None:
        if self.profile is None:
            print(_FIRST_RUN)
        else:
            compare(self.profile, profile)._ipython_display_()

    def print(self, profile: Profile, apart: bool) -> None:
        assert self.profile is not None
        print(("\n" if apart else "") + repr(compare(self.profile, profile)))


def _described(value: object) -> str:
    kind = type(value).__name__
    return (
        "a Session (its profile is `.profile`)" if kind == "Session" else f"a value of type {kind}"
    )
