"""Our hooks never raise in the user's code, and come out again."""

import os
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from shell import faults

import gpuprof_nb as gp
from gpuprof_nb._capture import guard, import_watch
from gpuprof_nb._capture.frameworks import patching, profilers
from gpuprof_nb._capture.frameworks.jax import conditionals
from gpuprof_nb._capture.frameworks.pytorch import versions

pytestmark = pytest.mark.own_process


@contextmanager
def takes_other_arguments():
    yield


@contextmanager
def fails_before(*_):
    raise KeyError("ours")
    yield


@contextmanager
def fails_after(*_):
    try:
        yield
    finally:
        raise KeyError("ours")


@pytest.mark.parametrize("block", [takes_other_arguments, fails_before, fails_after])
def test_a_failing_hook_changes_neither_the_result_nor_the_error(block):
    calls = []
    library = sys.modules["library"] = SimpleNamespace(invert=lambda x: calls.append(x) or 1 / x)
    patching.surround("library", "invert", block, "the inverses")
    assert library.invert(4) == 0.25
    with pytest.raises(ZeroDivisionError):
        library.invert(0)
    assert calls == [4, 0]
    assert ["lacks the inverses" in note for note in guard.failure_notes()] == [True]


def test_a_failing_hook_does_not_break_an_import(tmp_path, monkeypatch):
    (tmp_path / "library.py").write_text("value = 3")
    monkeypatch.syspath_prepend(tmp_path)
    import_watch.after_import("library", lambda: 1 / 0)
    assert __import__("library").value == 3
    assert "ZeroDivisionError" in guard.failure_notes()[0]


def hookable(shell):
    import jax
    import torch._inductor.scheduler

    return [
        dict(os.environ).get("NVTX_INJECTION64_PATH"),
        list(sys.meta_path),
        torch._dynamo.callback_handler.run_start_callbacks,
        dict(vars(torch._inductor.scheduler.Scheduler)),
        dict(vars(torch.cuda.CUDAGraph)),
        torch.autograd.profiler._prepare_profiler,
        dict(vars(jax.profiler)),
        jax._src.profiler._profile_state.lock,
        list(jax._src.monitoring._event_time_span_listeners),
        list(shell.input_transformers_post),
        list(shell.Completer.custom_matchers),
        {event: list(each) for event, each in shell.events.callbacks.items()},
        {kind: set(each) for kind, each in shell.magics_manager.magics.items()},
    ]


def test_unloading_removes_the_hooks_and_loading_brings_them_back(bare_notebook, monkeypatch):
    pytest.importorskip("torch")
    pytest.importorskip("jax")
    monkeypatch.delenv("NVTX_INJECTION64_PATH", raising=False)
    bare_notebook.run("import torch, jax\nfrom spinning import spin")
    before = hookable(bare_notebook.shell)
    for _ in range(2):
        bare_notebook.run("%load_ext gpuprof_nb")
        profile = bare_notebook.profile(
            "torch.compile(lambda x: x + 1, backend='eager')(torch.ones(2))\n"
            "jax.jit(lambda x: x + 1)(1.0);"
        )
        assert profile.compilations["line"].tolist() == [2, 3]
        assert hookable(bare_notebook.shell) != before
        bare_notebook.run("%unload_ext gpuprof_nb")
        assert hookable(bare_notebook.shell) == before


@pytest.mark.parametrize("way", ["trace", "start_trace"])
def test_jax_profiler_is_noticed_however_it_starts(tmp_path, way):
    jax = pytest.importorskip("jax")
    start, told = getattr(jax.profiler, way), []
    profilers.before_any_starts(told.append)
    started = start(tmp_path)
    if way == "trace":
        started.__enter__()
    assert (told, profilers.running_profiler()) == (["jax.profiler"], "jax.profiler")
    started.__exit__(None, None, None) if way == "trace" else jax.profiler.stop_trace()
    assert (told, profilers.running_profiler()) == (["jax.profiler"], "")
    assert guard.failure_notes() == []


@pytest.mark.parametrize("crashes", [False, True])
def test_an_untested_pytorch_is_observed_only_after_a_trial_elsewhere(monkeypatch, crashes):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(versions, "NEWEST", (2, 0))
    if crashes:
        monkeypatch.setattr(versions, "_TRIAL", "import ctypes; ctypes.string_at(0)")
    with gp.Session(ops=True) as session:
        torch.ones(2).add(1)
    assert ("aten::add" in session.profile.ranges["name"].tolist()) != crashes
    assert any("status -11" in note for note in faults(session.profile.notes)) == crashes


def test_jaxs_programs_that_branch_are_known_before_they_compile_and_while_loaded(monkeypatch):
    jax = pytest.importorskip("jax")
    monkeypatch.setattr(conditionals, "_is_on_gpu", lambda client: True)
    told, x = [], jax.numpy.ones(3)
    conditionals.before_compiling_one(lambda: told.append(True), when=lambda: True)
    jax.lax.fori_loop(0, 9, lambda _, x: x + 1, x)
    assert (told, conditionals.any_is_loaded()) == ([], False)
    branching = jax.jit(lambda x: jax.lax.cond(x[0] > 0, jax.numpy.sin, jax.numpy.cos, x))
    branching(x)
    assert (told, conditionals.any_is_loaded(), guard.failure_notes()) == ([True], True, [])


def test_a_torch_that_is_imported_after_the_listeners_have_gone_is_left_alone(
    tmp_path, monkeypatch
):
    from gpuprof_nb._capture.frameworks.pytorch.allocators import AllocatorListener

    (tmp_path / "torch.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    AllocatorListener().stop()
    assert __import__("torch").__file__ == str(tmp_path / "torch.py")
    assert guard.failure_notes() == []
    AllocatorListener().stop()
    assert ["PyTorch's allocator" in note for note in guard.failure_notes()] == [True]


def test_a_file_that_is_only_named_torch_causes_no_note(bare_notebook, tmp_path, monkeypatch):
    (tmp_path / "torch.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    bare_notebook.run("%load_ext gpuprof_nb\nimport torch")
    assert bare_notebook["torch"].__file__ == str(tmp_path / "torch.py")
    assert guard.failure_notes() == []
