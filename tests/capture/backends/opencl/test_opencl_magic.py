"""Rules 1 and 2 of docs/guide.md, with kernels."""

import json
import traceback

import nbformat
import pytest
from nbclient import NotebookClient
from shell import faults, launches, names


def test_the_result_is_printed_unless_quiet(cl_notebook, capsys):
    cl_notebook.run("%%gpuprofile --quiet\nwork.twice();")
    assert capsys.readouterr().out == ""
    cl_notebook.run("%%gpuprofile\nwork.twice();")
    assert "1 kernel" in capsys.readouterr().out


def test_the_cell_runs_exactly_once(cl_notebook, work):
    cl_notebook.profile("work.add()")
    assert work.read() == 1


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("1 / 0", ZeroDivisionError),
        ("next(iter(()))", StopIteration),
        ("import signal; signal.raise_signal(signal.SIGINT)", KeyboardInterrupt),
    ],
)
def test_an_exception_shows_what_was_collected_then_propagates(
    cl_notebook, capsys, statement, error
):
    result = cl_notebook.attempt(f"%%gpuprofile -o profile\nwork.add()\n{statement}\nwork.twice()")
    assert type(result.error_in_exec) is error
    frames = traceback.extract_tb(result.error_in_exec.__traceback__)
    assert (frames[-1].lineno, frames[-1].line) == (3, statement)
    assert names(cl_notebook["profile"]) == ["add"]
    shown = capsys.readouterr().out
    assert shown.index("1 kernel") < shown.index(error.__name__)
    assert names(cl_notebook.profile("work.twice()")) == ["twice"]


def test_other_magics_work_inside(cl_notebook):
    profile = cl_notebook.profile("%time work.add()\nfolder = %pwd\nwork.twice()")
    assert launches(profile) == [("add", 2), ("twice", 4)]
    assert cl_notebook["folder"]


def test_the_cell_pauses_and_resumes_itself(cl_notebook):
    body = "work.add()\ngp.resume()\nwork.twice()\ngp.pause()\nwork.add()"
    assert launches(cl_notebook.profile(body, "--paused")) == [("twice", 4)]


def test_a_pattern_keeps_its_braces_dollars_and_backslashes(cl_notebook):
    profile = cl_notebook.profile("work.add()\nwork.twice()", r"--kernel ^\w{3}$ --kernel 'a b'")
    assert names(profile) == ["add"]


FIRST_IMPORT = """\
import pyopencl as cl
context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
kernel = cl.Kernel(cl.Program(context, "kernel void first() {}").build(), "first")
event = kernel(queue, (1,), (1,))
"""


def test_in_a_jupyter_kernel_a_cell_imports_its_runtime_awaits_and_keeps_its_result():
    cells = [
        "%load_ext gpuprof_nb\nimport asyncio",
        "%%gpuprofile -o first\n" + FIRST_IMPORT,
        "def launch():\n    kernel(queue, (1,), (1,))",
        "%%gpuprofile -o second\nawait asyncio.sleep(0.01)\nlaunch()\nawait asyncio.sleep(0, 42)",
        "import json\nprint(json.dumps([[p.notes, *(p.kernels[c].tolist() for c in "
        "('line', 'inner_file', 'inner_line'))] for p in (first, second)]))",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    NotebookClient(notebook, kernel_name="python3").execute()

    seen = json.loads(notebook.cells[4].outputs[0].text)
    assert [[faults(notes), *rest] for notes, *rest in seen] == [
        [[], [6], [""], [0]],
        [[], [3], ["In[3]"], [2]],
    ]
    _, shown, *_, value = notebook.cells[3].outputs
    assert "launch()" in shown.data["text/html"]
    assert (value.output_type, value.data["text/plain"]) == ("execute_result", "42")
    assert len(nbformat.writes(notebook)) < 300_000
