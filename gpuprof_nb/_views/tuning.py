"""The result of tuning, and its trials as they end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import Any

from gpuprof_nb._model import Table
from gpuprof_nb._model.units import duration, in_bytes
from .grid import Column, Grid, GridSection, Label
from .section import Blocks, Section, as_text


@dataclass(frozen=True)
class Verdict(Section):
    template = "sections/tuning.html"
    headline: str
    details: Sequence[str]
    instruction: str
    code: str

    def text(self) -> Blocks:
        code = [self.instruction, *indent(self.code, "    ").splitlines()] if self.code else []
        return [[self.headline, *self.details], code]


def trial_grid(trials: Table) -> GridSection:
    def column(heading: str, name: str, form: Callable[[Any], str]) -> Column:
        return Column(heading, ["" if x is None else form(x) for x in trials[name].tolist()])

    labels, outcomes = [], []
    for changes, outcome in zip(trials["changes"], trials["outcome"], strict=True):
        word, _, reason = outcome.partition(": ")
        labels.append(Label(f"{changes} ({reason})" if reason else changes))
        outcomes.append(word if word != changes else "")
    columns = [
        column("Step", "wall_ns", duration),
        column("Speed-up", "speedup", "{:.2f}".format),
        column("Difference", "difference", "{:.2g}".format),
        column("Peak", "peak_bytes", in_bytes),
        Column("Outcome", outcomes),
    ]
    return GridSection([Grid("Changes", labels, [each for each in columns if any(each.cells)])])


class LiveTrials:
    """One output that grows in a notebook, and a line for each trial elsewhere."""

    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._handle: Any = None

    def show(self, trials: Table) -> None:
        if self._quiet:
            return
        from IPython.display import display

        from .notebook import in_notebook

        text = as_text([trial_grid(trials)])
        if not in_notebook():
            print(text.rpartition("\n")[2].strip(), flush=True)
        elif self._handle:
            self._handle.update({"text/plain": text}, raw=True)
        else:
            self._handle = display({"text/plain": text}, raw=True, display_id=True)

    def clear(self) -> None:
        if self._handle:
            self._handle.update({"text/plain": ""}, raw=True)
