"""`gp.memory()` on real OpenCL buffers. The driver says what deleting a holder frees."""

import gc
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

import pytest
from holder_rows import by_name
from hypothesis import given, settings
from hypothesis import strategies as st

import gpuprof_nb as gp
from gpuprof_nb._capture import native

SETUP = """
import gc, pyopencl as cl, pyopencl.array
from opencl_work import context
def buffer(size):
    return cl.Buffer(context(), cl.mem_flags.READ_WRITE, size)
"""


@pytest.fixture
def notebook(notebook):
    notebook.run(SETUP)
    return notebook


def in_use():
    return sum({owner: size for _, owner, size, _ in native.ask("opencl", "buffers")}.values())


def test_views_and_other_names_count_once(notebook):
    notebook.run("""
        whole = also = buffer(8192)
        parts = [whole.get_sub_region(0, 1024), whole.get_sub_region(4096, 1024), buffer(100)]
        array = cl.array.empty(cl.CommandQueue(context()), 1000, "float32")[:10]
    """)
    rows = by_name(notebook.run("%gpumemory"))
    names = ("whole, also", "parts", "array")
    sizes = [(rows[name]["bytes"], rows[name]["freed_bytes"]) for name in names]
    assert sizes == [(8192, 0), (8292, 100), (4000, 4000)]
    assert rows["whole, also"]["shared_with"] == "parts"
    assert rows["whole, also"]["to_free"] == "del whole, also"


@pytest.mark.parametrize(
    ("code", "path"),
    [
        ("x = {'a': [1, buffer(999), buffer(9)]}", "x['a'][1]"),
        ("x = [buffer(333) for _ in range(3)] + [buffer(9)]", "x"),
        ("class Own: pass\nx = Own()\nx.cache = {7: (buffer(1008),)}", "x.cache[7][0]"),
        ("class Own: pass\nx = Own()\nvars(x)['cache'] = buffer(1008)", "x.cache"),
        ("class Own: __slots__ = ('empty', 'full')\nx = Own()\nx.full = buffer(1008)", "x.full"),
        ("import functools\nx = functools.partial(print, buffer(1008))", "x.args[0]"),
        ("x = (lambda b: lambda: b)(buffer(1008))", "x.__closure__[0].cell_contents"),
        ("class x: cache = buffer(1008)", "x.cache"),
        ("x = [buffer(1008)]\nx.append(x)", "x[0]"),
        ("x = {object(): buffer(1008)}", "x[…]"),
    ],
)
def test_the_path_leads_to_the_memory_and_deleting_frees_it(notebook, code, path):
    notebook.run(code)
    row = by_name(gp.memory())["x"]
    assert row["freed_bytes"] == 1008
    assert row["path"] == path
    gc.collect()
    before = in_use()
    notebook.run(f"{row['to_free']}\ngc.collect()")
    assert before - in_use() == 1008


def test_what_a_module_also_holds_is_not_promised(notebook, monkeypatch):
    import colorsys

    notebook.run("x = buffer(777)")
    monkeypatch.setattr(colorsys, "CACHE", {"last": notebook["x"]}, raising=False)
    row = by_name(gp.memory())["x"]
    assert (row["bytes"], row["freed_bytes"], row["shared_with"]) == (777, 0, "imported modules")
    colorsys.CACHE["large"] = notebook["buffer"](50_000_000)
    assert by_name(gp.memory())["imported modules"]["path"] == "colorsys.CACHE['large']"


def test_it_runs_none_of_the_users_code(notebook):
    notebook.run("""
        ran = []
        def noting(name):
            return lambda *arguments: ran.append(name)
        hooks = "__getattr__ __getattribute__ __eq__ __bool__ __len__ __iter__ __repr__ items"
        def members():
            return {name: noting(name) for name in hooks.split()}
        Meta = type("Meta", (type,), members() | {"__hash__": lambda _: ran.append("hash") or 1})
        properties = {name: property(noting(name)) for name in ("__dict__", "__class__", "int_ptr")}
        Wrapper, Mapping, Sequence = (
            Meta("Own", (base,), members() | properties) for base in (object, dict, list)
        )
        Buffer = type("Own", (cl.Buffer,), members() | properties)
        x = Wrapper()
        x.inner = Mapping(key=Sequence([Buffer(context(), cl.mem_flags.READ_WRITE, 555)]))
    """)
    notebook["ran"].clear()
    row = by_name(gp.memory())["x"]
    assert notebook["ran"] == []
    assert row["freed_bytes"] == 555
    assert row["path"].endswith("['key'][0]")


def test_it_keeps_nothing_alive_and_frees_nothing(notebook):
    notebook.run("x = [buffer(100)]")
    gc.collect()
    gc.disable()
    try:
        notebook.run("garbage = [buffer(200)]\ngarbage.append(garbage)\ndel garbage")
        before = in_use()
        table = gp.memory()
        assert (in_use(), gc.isenabled()) == (before, False)
        notebook.run("del x")
        assert before - in_use() == 100
    finally:
        gc.enable()
    row = by_name(table)["garbage in reference cycles"]
    assert (row["freed_bytes"], row["to_free"]) == (200, "gc.collect()")
    assert repr(pickle.loads(pickle.dumps(table))) == repr(table)


def test_an_interrupted_survey_keeps_nothing_alive(notebook, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    notebook.run("x = [buffer(100)]")
    monkeypatch.setattr("gpuprof_nb._capture.memory.shares.written", interrupt)
    with pytest.raises(KeyboardInterrupt) as kept:
        gp.memory()
    gc.collect()
    before = in_use()
    notebook.run("del x")
    assert (before - in_use(), gc.isenabled(), kept.type) == (100, True, KeyboardInterrupt)


def test_a_released_buffer_is_not_touched(notebook):
    notebook.run("x = buffer(100)\nx.release()")
    table = gp.memory()
    assert "x" not in by_name(table)
    assert "either released or made before" in repr(table)


def test_buffers_made_and_dropped_on_several_threads_are_counted_exactly(notebook):
    make = notebook["buffer"]
    gc.collect()
    before = in_use()
    with ThreadPoolExecutor(4) as pool:
        kept = list(pool.map(lambda size: [make(size) for _ in range(200)][::2], (1, 2, 3, 4)))
    assert in_use() - before == 100 * (1 + 2 + 3 + 4)
    kept.clear()
    assert in_use() == before


def test_names_stay_text_and_arguments_are_refused(notebook):
    notebook.run("x = {'<img src=x>': buffer(100)}")
    assert "&lt;img src=x&gt;" in notebook.run("%gpumemory  # why?")._repr_html_()
    assert "takes no arguments" in str(notebook.attempt("%gpumemory x").error_in_exec)


def test_any_graph_frees_what_was_promised(notebook):
    node = st.integers(0, 7)

    @settings(max_examples=10)
    @given(st.lists(st.tuples(node, node), max_size=12), st.sets(node, min_size=1, max_size=4))
    def check(edges, named):
        nodes = [[notebook["buffer"](1 << index)] for index in range(8)]
        for owner, held in edges:
            nodes[owner].append(nodes[held])
        notebook.shell.user_ns.update({f"v{index}": nodes[index] for index in named})
        del nodes
        first, *others = (f"v{index}" for index in named)
        promised = by_name(gp.memory())[first]["freed_bytes"]
        gc.collect()
        before = in_use()
        del notebook.shell.user_ns[first]
        gc.collect()
        assert before - in_use() == promised
        for name in others:
            del notebook.shell.user_ns[name]

    check()


@pytest.mark.usefixtures("importable")
def test_outputs_and_a_stored_traceback_in_a_real_kernel():
    pytest.importorskip("ipykernel")
    from jupyter_client.manager import start_new_kernel

    manager, client = start_new_kernel()

    def run(code, raises=None, **expressions):
        reply = client.execute_interactive(
            dedent(code),
            user_expressions=expressions,
            stop_on_error=False,  # Or the kernel may abort the request that follows an error.
            timeout=120,
            output_hook=lambda _: None,
        )["content"]
        assert (reply["status"], reply.get("ename")) == ("error" if raises else "ok", raises), reply
        return [eval(value["data"]["text/plain"]) for value in reply["user_expressions"].values()]

    first = "gp.memory().to_arrow().to_pylist()[0]"
    total = "int(gp.memory()['bytes'].sum())"
    try:
        run("%load_ext gpuprof_nb\nimport gpuprof_nb as gp" + SETUP)
        run("buffer(3000)")
        run("""
            def train():
                activations = [buffer(4000), buffer(4000)]
                raise MemoryError
        """)
        run("%%gpuprofile -o profile\ntrain()", raises="MemoryError")
        [row, before] = run("", first=first, total=total)
        assert (row["name"], row["path"]) == ("the last error's traceback", "train(): activations")
        assert (row["freed_bytes"], before) == (8000, 11_000)

        run("1/0", raises="ZeroDivisionError")
        [row, before] = run("gc.collect();", first=first, total=total)
        assert (row["name"], row["freed_bytes"], before) == ("Out[2]", 3000, 3000)
        assert run(row["to_free"], total=total) == [0]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_a_process_that_has_awaited_can_still_collect_garbage_afterwards(importable):
    """Every kernel has awaited. Only Python 3.12.0 to 3.12.5 can fail this."""
    awaits = "import asyncio, gpuprof_nb as gp\nasyncio.run(asyncio.sleep(0.001))"
    script = f"{awaits}{SETUP}kept = buffer(8)\ngp.memory()\ngc.collect()"
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)


def test_memory_that_returns_to_pyopencls_pool_is_its_cache(notebook, work):
    from pyopencl.tools import ImmediateAllocator, MemoryPool

    def unexplained():
        return by_name(gp.memory()).get("unexplained", {"bytes": 0})["bytes"]

    gc.collect()
    before = unexplained()
    notebook["pool"] = MemoryPool(ImmediateAllocator(work.queue))
    notebook.run("kept, freed = pool.allocate(1 << 16), pool.allocate(1 << 20)\ndel freed")
    assert by_name(gp.memory())["pyopencl's cache"]["bytes"] == notebook["pool"].alloc_size(
        notebook["pool"].bin_number(1 << 20)
    )
    assert unexplained() == before
    notebook.run("pool.free_held()")
    assert "pyopencl's cache" not in by_name(gp.memory())
