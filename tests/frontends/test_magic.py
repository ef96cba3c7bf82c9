"""Rule 1 of docs/guide.md, and bad flags."""

import pytest

import gpuprof_nb as gp

BODIES = [
    "x = 1\nx + 1",
    "x = 2",
    "x = 3\nx;",
    "x = 4\nx; # hidden",
    'x = """a\n  b\n"""\nx',
    "x = [n * 2 for n in range(3)]\ndef f():\n    global x\n    x = sum(x)\nf()\nx",
    "import asyncio\nx = await asyncio.sleep(0, 5)\nawait asyncio.sleep(0, x + 1)",
    "x = '{x} $x'\nx",
    "x = %sx echo hello\nlist(x)",
    "from __future__ import annotations\ndef f(a: missing): pass\nx = f.__annotations__",
    "x = 7\nif x:\n    x",
    "%%capture captured\nx = 8",
    "x = 9\n# only a comment follows",
    "  x = 10\n  x",
    "x = 11\nfrom __future__ import annotations\ndef f(a: missing): pass\nx = f.__annotations__",
    "x = 12\nglobal x\nx += 1\nx",
]


@pytest.mark.parametrize("shown", ["last_expr", "all", "none", "last_expr_or_assign"])
def test_a_cell_behaves_as_it_does_without_the_magic(notebook, capsys, shown):
    notebook.shell.ast_node_interactivity = shown

    def outcome(cell):
        notebook["x"] = None
        result = notebook.shell.run_cell(cell, store_history=True)
        result.raise_error()
        printed = capsys.readouterr().out.replace(f"[{result.execution_count}]", "")
        return (
            result.result,
            notebook["x"],
            printed,
            {n for n in notebook.shell.user_ns if n[0] != "_"},
        )

    for body in BODIES:
        assert outcome(body) == outcome(f"%%gpuprofile --quiet\n{body}"), body


def test_the_line_magic_takes_flags_then_a_statement_as_typed(notebook):
    assert (
        notebook.run("%gpuprofile --quiet --kernel 'a b' -o p \"it's  -o\".upper()") == "IT'S  -O"
    )
    assert isinstance(notebook["p"], gp.Profile)
    assert notebook.run("%gpuprofile --quiet -- -1") == -1
    notebook.run("def f(local):\n    value = %gpuprofile --quiet local + 1\n    return value")
    assert notebook["f"](1) == 2


def test_the_line_magic_in_a_function_with_no_locals_sets_no_global(notebook):
    notebook.run("def f():\n    %gpuprofile --quiet fresh = 1\nf()")
    assert "fresh" not in notebook


def test_a_range_with_no_name_is_a_clear_error():
    with pytest.raises(gp.ProfilerError, match=r'@gp.range\("step"\)'):

        @gp.range
        def step(): ...


@pytest.mark.parametrize("flags", ["--pc", "-o p --quiet", "--counters memory"])
def test_flags_after_the_statement_are_refused_before_it_runs(notebook, flags):
    notebook["ran"] = []
    error = notebook.attempt(f"%gpuprofile ran.append(1) {flags}").error_in_exec
    assert str(error) == f"Flags go before the statement: %gpuprofile {flags} ran.append(1)"
    assert notebook["ran"] == []


@pytest.mark.parametrize(
    ("statement", "value"),
    [("3 -o", 1), ("len('a --pc')", 6), ("3  # --pc", 3), ("%sx echo a --pc", ["a --pc"])],
)
def test_code_that_only_looks_like_a_late_flag_runs(notebook, statement, value):
    notebook["o"] = 2
    assert notebook.run(f"%gpuprofile --quiet {statement}") == value


def test_the_line_magic_answers_help_with_its_flags(notebook, capsys):
    notebook.run("%gpuprofile --help")
    assert "put the profile in a variable" in capsys.readouterr().out


def test_the_magic_can_be_called_as_a_function(notebook):
    assert notebook.shell.run_cell_magic("gpuprofile", "--quiet", "x = 1\nx + 1") == 2
    assert notebook["x"] == 1


def test_a_syntax_error_has_the_editors_line_and_nothing_runs(notebook, capsys):
    error = notebook.attempt("%%gpuprofile\nran = True\n\nif").error_before_exec
    assert (type(error), error.lineno) == (SyntaxError, 4)
    assert "gpuprof_nb" not in capsys.readouterr().out
    assert "ran" not in notebook


def test_reloading_the_extension_is_harmless(notebook):
    before = len(notebook.shell.input_transformers_post)
    notebook.run("%reload_ext gpuprof_nb")
    assert len(notebook.shell.input_transformers_post) == before
    assert notebook.run("%%gpuprofile --quiet\n1") == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--kernal gemm", "There is no flag --kernal. Did you mean --kernel"),
        ("--flush_every 1s", "Did you mean --flush-every? "),
        ("--output p", "Did you mean -o? "),
        ("-q", "Did you mean --quiet? "),
        ("--help", 'There is no flag --help. "%gpuprofile'),
        ("--counters memory roofline", "no space in a value"),
        ("-o run.gpuprof", "For a file, use --save"),
        ("--kernel (", "not a valid regular expression"),
        ("--kernel", "expected one argument"),
        ("--kernel --paused", "expected one argument"),
        ("--kernel 'gemm", "quote is never closed"),
        ("--delay soon", "--delay needs a time such as"),
        ("--delay -1s", "--delay needs a time such as"),
        ("--duration 0s", "--duration must be more than 0"),
        ("--backend metal", "--backend must be"),
        ("--calls clFinsh", "Did you mean clFinish"),
        ("--kernel-list absent.txt", "cannot read absent.txt: No such file"),
        ("-o 2x", "-o needs a variable name"),
        ("stray", "takes only flags on its line"),
    ],
)
def test_a_bad_flag_is_a_clear_error_before_the_cell_runs(notebook, capsys, flags, message):
    error = notebook.attempt(f"%%gpuprofile {flags}\nran = True").error_in_exec
    assert isinstance(error, gp.ProfilerError)
    assert message in str(error)
    assert capsys.readouterr().out.strip() == f"ProfilerError: {error}"
    assert "ran" not in notebook


def test_controls_do_nothing_outside_a_session():
    gp.pause()
    with gp.range("early"), gp.Session() as session:
        pass
    gp.resume()
    assert len(session.profile.ranges) == 0


@pytest.mark.own_process
def test_a_misspelt_counter_gets_the_nearest_name_before_its_runtime_is_imported(notebook):
    error = notebook.attempt("%%gpuprofile --counters cpu_tim\npass").error_in_exec
    assert "Did you mean cpu_time" in str(error)
