"""Links the flame graph to the timeline and the tables."""

from functools import cached_property
from typing import Any

from gpuprof_nb._analysis.activity import Usage
from gpuprof_nb._analysis.host.frames import CallTree
from gpuprof_nb._analysis.host.times import HostTimes
from gpuprof_nb._model import Array, Profile
from gpuprof_nb._model.groups import distinct_in
from gpuprof_nb._model.units import counted, duration
from ..sections.flame.figure import flame_json
from ..sections.flame.scene import FlameScene

_CALLERS = 12


class Stacks:
    """Nothing is worked out until the user asks."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile

    @cached_property
    def _tree(self) -> CallTree:
        return CallTree(self._profile)

    @cached_property
    def _times(self) -> HostTimes:
        return HostTimes(Usage(self._profile), self._tree)

    @cached_property
    def _whole(self) -> FlameScene:
        return FlameScene(self._tree, self._times.costs())

    @property
    def measures(self) -> list[str]:
        return self._whole.measures if len(self._profile._frames) else []

    def flame(
        self, by: str | None, window: tuple[int, int] | None, lit_stacks: Array | None
    ) -> dict[str, Any]:
        """`lit_stacks` are those whose boxes stand out."""
        measures = self.measures
        by = by if by in measures else measures[0]
        scene = FlameScene(self._tree, self._times.costs(window)) if window else self._whole
        lit = None
        if lit_stacks is not None:
            ends = (scene.outline.branches[row] for row in distinct_in(lit_stacks).tolist())
            lit = {branch for end in ends for branch in end.outwards()}
        return {"measures": measures, "by": by, "flame": flame_json(scene, by, lit)}

    def beneath(self, frame: int) -> Array:
        """It can be indexed by `stacks_of` a table."""
        return self._whole.outline.beneath(frame)

    def details(self, frame: int) -> dict[str, Any]:
        scene = self._whole
        branch = scene.outline.branches[frame]
        words = {"gpu_ns": "Kernel time", "transfer_ns": "Copy time", "wait_ns": "Waited"}
        words |= {"host_ns": "Host time", "idle_ns": "Device idle"}
        costs = [(word, duration(ns)) for name, word in words.items() if (ns := branch.costs[name])]
        if kernels := branch.costs["kernels"]:
            costs.append(("Launched", counted(kernels, "kernel")))
        groups = {"": costs, "Stack, innermost first": self.facts(frame)}
        return {
            "title": "Function, with all that it called",
            "name": scene.label(branch),
            "groups": [
                {"title": title, "facts": facts} for title, facts in groups.items() if facts
            ],
        }

    def facts(self, frame: int) -> list[tuple[str, str]]:
        """Each function that does more than pass a call on, with its code or its place."""
        tree, facts = self._tree, []
        while (frame := tree.nodes[frame].named) >= 0:
            facts.append((tree.name(frame), tree.code(frame) or tree.place(frame)))
            frame = tree.nodes[frame].parent
        if len(facts) > _CALLERS:
            facts[_CALLERS - 2 : -1] = [("…", counted(len(facts) - _CALLERS + 1, "more caller"))]
        return facts
