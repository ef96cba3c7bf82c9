"""Compiles and runs a cell's body as IPython would, with the editor's line numbers."""

from __future__ import annotations

import ast
import inspect
import io
import tokenize
from dataclasses import dataclass
from itertools import takewhile
from types import CodeType
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from gpuprof_nb._capture.origin import Origin, awaiting, name_cell


@dataclass(frozen=True)
class Cell:
    origin: Origin
    """Its `codes` run in order, and the value of the last is the cell's."""
    silenced: bool
    """Whether a semicolon hides that value."""

    @classmethod
    def compile(cls, shell: InteractiveShell, heading: str, body: str) -> Cell:
        """`heading` is the line above the body, or "" if the body starts on line 1."""
        __tracebackhide__ = True
        above = [heading] if heading else []
        source, lines = python_of(shell, heading, body)
        # Named after the whole cell, as the notebook's debugger expects.
        whole = "\n".join([*above, body])
        file = shell.compile.cache(source, _cell_number(shell), raw_code=whole)
        name_cell(file, _cell_number(shell))
        tree = shell.transform_ast(shell.compile.ast_parse(source, filename=file))

        flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if shell.autoawait else 0
        with shell.compile.extra_flags(flags):
            parts = _parts(tree.body, shell)
            try:
                codes = [shell.compile(part, file, mode) for part, mode in parts]
            except SyntaxError:
                # IPython compiles each statement alone, which allows a late `from __future__`.
                codes = [shell.compile(part, file, mode) for part, mode in _one_by_one(parts)]
        origin = Origin(file, codes, lines, range(len(above) + 1, len(lines) + 1))
        return cls(origin, bool(tree.body) and _ends_in_semicolon(source))

    @property
    def awaits(self) -> bool:
        return any(map(_awaits, self.origin.codes))

    def run(self, global_names: dict[str, Any], local_names: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        value = None
        for code in self.origin.codes:
            value = eval(code, global_names, local_names)
        return None if self.silenced else value

    async def run_async(self, global_names: dict[str, Any], local_names: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        value = None
        for code in self.origin.codes:
            value = eval(code, global_names, local_names)
            if _awaits(code):
                with awaiting(code, value):
                    value = await value
        return None if self.silenced else value


def python_of(shell: InteractiveShell, heading: str, body: str) -> tuple[str, list[str]]:
    """The cell as Python, and its lines as they were typed. The two have the same line numbers."""
    above = [heading] if heading else []
    typed = body.rstrip().split("\n")
    # IPython drops leading blank lines, which the editor counts.
    blank = len(list(takewhile(lambda line: not line.strip(), typed)))
    source = "".join(f"#{line}\n" for line in above) + "\n" * blank
    return source + _in_step(shell.transform_cell(body), typed[blank:]), [*above, *typed]


def _in_step(python: str, typed: list[str]) -> str:
    """IPython joins a continued `!` or `%` line into one. Blank lines keep the rest in place."""
    lines, place = [], 0
    for line in python.split("\n"):
        lines.append(line)
        if "get_ipython()." in line and not line.endswith("\\"):
            while place < len(typed) and typed[place].endswith("\\"):
                lines.append("")
                place += 1
        place += 1
    return "\n".join(lines)


def _ends_in_semicolon(source: str) -> bool:
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    words = [token.string for token in tokens if token.type != tokenize.COMMENT]
    return "".join(words).rstrip().endswith(";")


def _awaits(code: CodeType) -> bool:
    return bool(code.co_flags & inspect.CO_COROUTINE)


def _cell_number(shell: InteractiveShell) -> int:
    """The number in the running cell's prompt. IPython versions differ in when they count up."""
    running = shell.displayhook.exec_result
    return int((running and running.execution_count) or shell.execution_count)


def _parts(body: list[ast.stmt], shell: InteractiveShell) -> list[tuple[Any, str]]:
    """Splits off the statements whose values the shell is set to show."""
    shown = shell.ast_node_interactivity
    last = body[-1] if body else None
    if shown == "last_expr_or_assign" and (name := _assigned_name(last)):
        last = ast.copy_location(ast.Expr(ast.Name(name, ast.Load())), body[-1])
        body = [*body, ast.fix_missing_locations(last)]
    returned = isinstance(last, ast.Expr) and shown != "none"
    before = body[:-1] if returned else body
    parts: list[tuple[Any, str]] = [
        (ast.Interactive(before), "single") if shown == "all" else (ast.Module(before, []), "exec")
    ]
    if returned and isinstance(last, ast.Expr):
        parts.append((ast.Expression(last.value), "eval"))
    return parts


def _one_by_one(parts: list[tuple[Any, str]]) -> list[tuple[Any, str]]:
    (whole, mode), *last = parts
    alone = (
        ast.Interactive([each]) if mode == "single" else ast.Module([each], [])
        for each in whole.body
    )
    return [*((part, mode) for part in alone), *last]


def _assigned_name(statement: ast.stmt | None) -> str | None:
    match statement:
        case (
            ast.Assign(targets=[ast.Name(id=name)])
            | ast.AugAssign(target=ast.Name(id=name))
            | ast.AnnAssign(target=ast.Name(id=name))
        ):
            return name
    return None
