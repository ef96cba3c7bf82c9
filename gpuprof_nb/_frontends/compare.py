"""`gpuprof compare`."""

import argparse
from pathlib import Path

from .. import compare


def add_compare_command(command: argparse.ArgumentParser) -> None:
    command.add_argument("a", type=Path, metavar="A", help="the baseline")
    command.add_argument("b", type=Path, metavar="B")
    command.set_defaults(run=_run)


def _run(a: Path, b: Path) -> int:
    print(compare(a, b))
    return 0
