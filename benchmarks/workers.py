"""Gives each tool a process of its own, and interleaves their runs."""

import multiprocessing
import random
import statistics
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import chain
from typing import Any


class Workers:
    """A tool that is named twice gets two processes."""

    def __init__(self, tools: Iterable[str]) -> None:
        self.tools = list(tools)
        self._pools = [
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) for _ in self.tools
        ]
        self._random = random.Random(0)

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *exception: object) -> None:
        with ThreadPoolExecutor(len(self._pools)) as threads:
            threads.map(ProcessPoolExecutor.shutdown, self._pools)

    def prepare(self, function: Callable[..., object], *arguments: object) -> None:
        """Runs `function(tool, *arguments)` in all the processes at once."""
        pairs = zip(self.tools, self._pools, strict=True)
        for job in [pool.submit(function, tool, *arguments) for tool, pool in pairs]:
            job.result()

    def measure(
        self,
        rounds: int,
        function: Callable[..., Any],
        *arguments: object,
        only: Iterable[str] = (),
    ) -> dict[str, list[Any]]:
        """Runs it in each tool's first process, one at a time, round after round."""
        places = {tool: self.tools.index(tool) for tool in only or self.tools}
        results = self._rounds(rounds, list(places.values()), function, arguments)
        return {tool: results[place] for tool, place in places.items()}

    def measure_each(
        self, rounds: int, function: Callable[..., Any], *arguments: object
    ) -> list[list[Any]]:
        """The same in every process, in the order of `tools`."""
        return self._rounds(rounds, list(range(len(self.tools))), function, arguments)

    def _rounds(
        self, rounds: int, places: list[int], function: Callable[..., Any], arguments: tuple
    ) -> list[list[Any]]:
        results: list[list[Any]] = [[] for _ in self.tools]
        for _ in range(rounds):
            for place in self._random.sample(places, len(places)):
                job = self._pools[place].submit(function, self.tools[place], *arguments)
                results[place].append(job.result())
        return results


def spread(values: list[float], digits: int = 2) -> str:
    """The median, and half the interquartile range."""
    if len(values) == 1:
        return f"{values[0]:,.{digits}f}"
    low, middle, high = statistics.quantiles(values, method="inclusive")
    return f"{middle:,.{digits}f} ± {(high - low) / 2:,.{digits}f}"


def mean_and_error(values: list[float]) -> str:
    """The mean of independent values, and its standard error."""
    return f"{statistics.mean(values):.2f} ± {statistics.stdev(values) / len(values) ** 0.5:.2f}"


def print_table(headings: list[str], rows: Iterable[Iterable[str]]) -> None:
    for row in chain([headings, ["---"] * len(headings)], rows):
        print(f"| {' | '.join(row)} |", flush=True)
    print(flush=True)
