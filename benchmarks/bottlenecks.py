"""Estimated speed-ups beside measured ones.

    python benchmarks/bottlenecks.py [SLOW FIXED]...

Each is a profile or a report of Nsight Compute's, with @NAME to pick a kernel other than the
costliest. With none, it runs the planted kernels of the tests on an NVIDIA GPU.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from workers import print_table

import gpuprof_nb as gp
from gpuprof_nb._analysis.bottlenecks import Bottlenecks, Verdict


def verdict_of(profile: gp.Profile, name: str = "") -> Verdict:
    return next(
        each for each in Bottlenecks(profile).verdicts if name in each.reading.launch["name"]
    )


def given(*files: str) -> Iterator[tuple[str, Verdict, Verdict]]:
    parts = (each.partition("@") for each in files)
    verdicts = [verdict_of(gp.load(path), name) for path, _, name in parts]
    return zip((Path(each).name for each in files[::2]), verdicts[::2], verdicts[1::2], strict=True)


def planted() -> Iterator[tuple[str, Verdict, Verdict]]:
    sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
    from shell import Notebook
    from slow_kernels import SET_UP, SLOW_KERNELS, profiles

    with Notebook() as notebook:
        notebook.run(f"%load_ext gpuprof_nb{SET_UP}")
        for name, kernel in SLOW_KERNELS.items():
            yield name, *map(verdict_of, profiles(notebook, kernel))


def row(name: str, slow: Verdict, fixed: Verdict) -> list[str]:
    before, after = (
        run["end_ns"] - run["start_ns"] for run in (slow.reading.launch, fixed.reading.launch)
    )
    kind, kept = next(((each.kind, each.kept) for each in slow.causes), ("none", 1))
    return [name, kind, f"{1 / kept:.2f}" if kept else "", f"{before / after:.2f}"]


if __name__ == "__main__":
    pairs = given(*sys.argv[1:]) if sys.argv[1:] else planted()
    print_table(["Kernel", "Cause", "Estimated", "Measured"], [row(*each) for each in pairs])
