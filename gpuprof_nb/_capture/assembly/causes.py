"""Adds the earlier code that caused a launch: its forward pass, its trace, or its capture."""

from collections.abc import Iterable, Sequence
from functools import cache

from gpuprof_nb._model.stacks import (
    BACKWARD_OF,
    CAPTURED,
    COMPILED,
    RECOMPUTED,
    SCOPE,
    FrameKind,
    TreeBuilder,
)
from ..frameworks.jax import scopes
from ..frameworks.pytorch.inductor import Trace
from ..frameworks.pytorch.modules import Instance, Modules
from ..frameworks.traces import TracedFrame
from .node import Node
from .source_files import SourceFiles


class Causes:
    def __init__(self, tree: TreeBuilder, files: SourceFiles, modules: Modules) -> None:
        self._tree, self._files, self._modules = tree, files, modules
        self._qualified = cache(lambda frame: frame.qualified)
        self.lacks_modules = False
        """Whether some code was compiled before the hook that keeps its modules was there."""

    def in_module(self, above: Node, module: Instance | None) -> Node:
        if module is None or module is above.module:
            return above
        row = self._tree.marker(above.row, self._modules.frame_of(module))
        return above._replace(row=row, module=module)

    def backward_of(self, above: Node, operator: str, forward: Node) -> Node:
        if above.recomputes or forward.row < 0:
            return above
        running, trace = above.running or above, above.trace
        forward = _outside(forward, trace) if trace else forward
        node = self._grafted(running, BACKWARD_OF, forward)._replace(
            running=running, user_call=None
        )
        if trace:
            return self.compiled(node, trace)
        return node._replace(row=self._tree.marker(node.row, operator))

    def captured(self, replay: Node, capture: Node) -> Node:
        return self._grafted(replay, CAPTURED, capture) if capture.row >= 0 else replay

    def compiled(self, above: Node, trace: Trace) -> Node:
        self.lacks_modules |= trace.modules is None
        if not trace.frames:
            return above
        above = _outside(above, trace)
        row, frames = self._tree.marker(above.row, COMPILED), trace.frames
        node = above._replace(row=row, running=above.running or above, trace=trace)
        modules = self._modules.traced(trace.modules or (), frames[0], above.module)
        for number, module in enumerate(modules):
            # A module whose own frame was left out goes before the next one that is there.
            later = (n for each in modules[number:] for n, f in enumerate(frames) if each.runs(f))
            first = next(later, len(frames))
            node = self.in_module(self.traced(node, frames[:first]), module)
            end = first + (first < len(frames) and module.runs(frames[first]))
            node, frames = self.traced(node, frames[first:end]), frames[end:]
        return self.traced(node, frames)

    def xla_range(self, above: Node, title: str, locations: str) -> Node:
        if program := scopes.program_of(title, locations):
            return above._replace(program=program)
        own = scopes.instruction_of(above.program or scopes.Program(), title, locations)
        if own is None:
            return above
        running = above.running or above
        markers = [COMPILED]
        if own.is_backward or own.is_recomputed:
            markers.append(RECOMPUTED if own.is_recomputed else BACKWARD_OF)
        markers += (SCOPE + "/".join(own.scopes[: n + 1]) for n in range(len(own.scopes)))
        row = running.row
        for marker in markers:
            row = self._tree.marker(row, marker)
        node = running._replace(row=row, running=running, program=above.program)
        return self.traced(node, self._from_the_user(own.frames))

    def traced(self, above: Node, frames: Iterable[TracedFrame]) -> Node:
        for frame in frames:
            file = self._files[frame.path]
            kind = FrameKind.USER if file.kind is FrameKind.CELL else file.kind
            row = self._tree.row(
                above.row, self._qualified(frame), file.name, frame.line, kind.value
            )
            above = above._replace(row=row)
            if file.is_cell:
                above = above._replace(inner_file=file.name, inner_line=frame.line)
        return above

    def _from_the_user(self, frames: Sequence[TracedFrame]) -> Sequence[TracedFrame]:
        kinds = (self._files[frame.path].kind for frame in frames)
        users = (n for n, kind in enumerate(kinds) if kind in (FrameKind.CELL, FrameKind.USER))
        return frames[next(users, 0) :]

    def _grafted(self, above: Node, marker: str, earlier: Node) -> Node:
        inner = earlier if earlier.inner_line else above
        return above._replace(
            row=self._tree.graft(above.row, marker, earlier.row),
            inner_file=inner.inner_file,
            inner_line=inner.inner_line,
            module=earlier.module,
        )


def _outside(node: Node, trace: Trace) -> Node:
    """Dynamo's rewriting of a function runs under its name, on a line that says nothing."""
    if node.user_call and trace.frames and node.user_call[1] == trace.frames[0].function:
        return node.user_call[0]
    return node
