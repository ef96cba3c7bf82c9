"""Calls to a set of ipyparallel engines, any of which may die."""

import signal
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from gpuprof_nb._model import ProfilerError

# An expression, so that an engine with no gpuprof_nb fails in a call and not in unpickling it.
REMOTE = "__import__('importlib').import_module('gpuprof_nb._frontends.cluster.engine')"
_POLL_SECONDS = 0.05
_ROUND_TRIPS = 10


class Lost(Exception):
    """In place of an engine's answer. The text goes on from "Engine 3 "."""


class Engines:
    def __init__(self, name: str, namespace: Mapping[str, Any]) -> None:
        if name not in namespace:
            raise ProfilerError(
                f"--cluster needs the name of a variable, and there is none called {name!r}. "
                "Make one with: rc = ipyparallel.Cluster(n=4).start_and_connect_sync()"
            )
        given, ipp = namespace[name], sys.modules.get("ipyparallel")
        if not ipp or not isinstance(given, (ipp.Client, ipp.DirectView, ipp.LoadBalancedView)):
            raise ProfilerError(
                f"--cluster needs an ipyparallel Client or a view, such as rc or rc[:2], and "
                f"{name} is of type {type(given).__name__}."
            )
        self.client: Any = given if isinstance(given, ipp.Client) else given.client
        if self.client._closed:
            raise ProfilerError(f"The client in {name} is closed. Connect to the cluster again.")
        targets = getattr(given, "targets", None)
        if isinstance(targets, int):
            targets = [targets if targets >= 0 else self.client.ids[targets]]
        elif isinstance(targets, slice):
            targets = self.client.ids[targets]
        elif targets is None or isinstance(targets, str):
            targets = self.client.ids
        self.ids: list[int] = list(dict.fromkeys(targets))
        if not any(map(self.is_alive, self.ids)):
            raise ProfilerError(f"{name} has no live engines. Start some, or wait for them.")

    def is_alive(self, engine: int) -> bool:
        return not self.client._closed and engine in self.client.ids

    def call(
        self, ids: Iterable[int], function: str, *arguments: Any, seconds: float | None = None
    ) -> dict[int, Any]:
        """Each engine's answer from a function of `engine`, or its exception, or `Lost`."""

        def send(engine: int) -> Any:
            with suppress(IndexError):  # It has just died.
                if self.is_alive(engine):
                    view, code = self.client.direct_view(engine), f"{REMOTE}.{function}(*given)"
                    return view.apply_async(eval, code, {"given": arguments})
            return None

        deadline = None if seconds is None else time.monotonic() + seconds
        answers = {}
        for engine, result in {engine: send(engine) for engine in ids}.items():
            answer = self.answer(engine, result, deadline)
            # After a failed cell, an engine briefly turns away whatever is in its queue.
            while type(answer).__name__ == "TaskAborted":
                time.sleep(_POLL_SECONDS)
                answer = self.answer(engine, send(engine), deadline)
            answers[engine] = answer
        return answers

    def answer(self, engine: int, result: Any, deadline: float | None) -> Any:
        while result is not None and not result.wait(_POLL_SECONDS) and self.is_alive(engine):
            if deadline is not None and time.monotonic() > deadline:
                return Lost("is busy, and did not answer in time")
        if result is None or not result.ready():
            return Lost("died")
        error = result.exception()
        if error is None:
            return result.result()
        return Lost("died") if is_death(error) else error

    def interrupt(self, ids: Iterable[int]) -> None:
        for engine in filter(self.is_alive, ids):
            with suppress(IndexError):
                self.client.send_signal(int(signal.SIGINT), targets=[engine], block=False)

    def offset_bounds(self, engine: int, seconds: float | None) -> tuple[int, int] | None:
        """Between these lies what to add to the engine's clock to get ours.

        The engine read its clock after we asked and before we heard, however uneven the two ways.
        """
        lows, highs = [], []
        for _ in range(_ROUND_TRIPS):
            asked = time.monotonic_ns()
            theirs = self.call([engine], "now", seconds=seconds)[engine]
            if isinstance(theirs, Exception):
                break
            highs.append(time.monotonic_ns() - theirs)
            lows.append(asked - theirs)
        return (max(lows), min(highs)) if lows else None


def is_death(error: BaseException) -> bool:
    return "EngineError" in (type(error).__name__, getattr(error, "ename", ""))
