"""CUPTI is detached whenever it can be, but never so that a graph of the program's breaks."""

import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from stand_in_processes import variable

import gpuprof_nb as gp
from gpuprof_nb._capture.frameworks.pytorch import profiler as torch_profiler

pytestmark = pytest.mark.own_process


def test_cupti_is_not_detached_under_a_graph_that_may_be_running(driver):
    driver.capture(b"node")
    with gp.Session(backend="cuda"):
        driver.replay()
    assert variable(driver, "finalized").value == 1
    variable(driver, "replays_in_waits").value = 1
    with gp.Session(backend="cuda"):
        driver.replay()
    assert (variable(driver, "finalized").value, driver.is_subscribed()) == (1, 0)


def on_another_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def test_cupti_stays_attached_while_another_thread_launches_graphs(driver):
    finalized = variable(driver, "finalized")
    driver.capture(b"node")
    with gp.Session(backend="cuda") as session:
        on_another_thread(driver.replay)
    assert (finalized.value, driver.is_subscribed(), len(session.profile.kernels)) == (0, 0, 1)
    with gp.Session(backend="cuda"):
        driver.replay()
    assert finalized.value == 1


def test_a_session_beside_running_code_detaches_until_that_code_has_launched_a_graph(driver):
    def window():
        gp.Session(backend="cuda").start().stop()
        return variable(driver, "finalized").value

    assert on_another_thread(window) == 1
    driver.capture(b"node")
    with gp.Session(backend="cuda"):
        driver.replay()
    assert (variable(driver, "finalized").value, on_another_thread(window)) == (2, 2)


def test_autograd_s_graphs_are_those_of_the_thread_that_waits_for_it(driver):
    def backward():
        Path("/proc/thread-self/comm").write_text("pt_autograd_0")
        driver.replay()

    driver.capture(b"node")
    with gp.Session(backend="cuda"):
        on_another_thread(backward)
    assert variable(driver, "finalized").value == 1


@pytest.mark.parametrize(("version", "detaches"), [(130001, 1), (22, 0)])
def test_other_threads_stand_still_while_cupti_is_let_go(driver, version, detaches):
    variable(driver, "version").value = version
    with gp.Session(backend="cuda"):
        (thread := threading.Thread(target=driver.keep_calling)).start()
        while not driver.has_called():
            thread.join(0.001)
    thread.join()
    calls = variable(driver, "calls_while_unsubscribing").value
    assert (calls, variable(driver, "finalized").value) == (0, detaches)


def ends_early(step, finalized):
    """How often CUPTI had been detached while the code still ran."""
    session, is_ready = gp.Session(backend="cuda", duration="200ms"), threading.Event()
    session.when_ready(lambda _: is_ready.set())
    with session:
        while not is_ready.wait(0.005):
            step()
        step()
        return finalized.value


@pytest.mark.parametrize("run", [lambda f: f(), on_another_thread])
def test_a_graph_that_ran_on_after_an_early_stop_keeps_cupti_until_it_is_traced_again(driver, run):
    finalized = variable(driver, "finalized")
    driver.capture(b"node")
    ends_early(lambda: run(driver.replay), finalized)
    with gp.Session(backend="cuda"):
        driver.launch(b"f")
    assert (finalized.value, driver.is_subscribed(), driver.replay()) == (0, 0, 0)
    with gp.Session(backend="cuda"):
        driver.replay()
    assert (finalized.value, driver.replay()) == (1, 0)


def test_an_early_stop_that_traced_no_graph_detaches_when_the_code_ends(driver):
    finalized = variable(driver, "finalized")
    driver.capture(b"node")
    with gp.Session(backend="cuda"):
        driver.replay()
    assert (ends_early(lambda: driver.launch(b"f"), finalized), finalized.value) == (1, 2)


@pytest.mark.parametrize(
    ("actions", "detaches"),
    [
        ("replay pause", 1),
        ("pause replay", 1),
        ("replay pause replay", 0),
        ("replay pause upload", 0),
        ("replay pause replay resume", 0),
        ("replay pause replay resume upload", 0),
        ("replay pause replay resume replay", 1),
        ("replay pause replay destroy_graph", 1),
    ],
)
def test_a_pause_beside_a_graph_leaves_it_whole(driver, actions, detaches):
    driver.capture(b"node")
    with gp.Session(backend="cuda"):
        for name in actions.split():
            getattr(gp if hasattr(gp, name) else driver, name)()
    assert (variable(driver, "finalized").value, driver.replay()) == (detaches, 0)


def test_no_order_of_sessions_pauses_and_replays_breaks_a_graph(driver):
    chance, sessions = random.Random(0), []

    def start():
        if len(sessions) < 2:
            sessions.append(gp.Session(backend="cuda", host=False, paused=chance.random() < 0.3))
            sessions[-1].start()

    def stop():
        if sessions:
            sessions.pop().close()

    def replay():
        assert driver.replay() == 0

    actions = [start, stop, stop, gp.pause, gp.resume, driver.upload, replay, replay]
    driver.capture(b"node")
    for _ in range(600):
        chance.choice(actions)()
    stop(), stop(), replay()
    assert variable(driver, "finalized").value > 5


def test_samples_say_so_if_cupti_was_left_attached(driver):
    def is_noted():
        with gp.Session(backend="cuda", pc=True) as session:
            driver.replay()
        return any("stayed attached" in note for note in session.profile.notes)

    driver.capture(b"node")
    with gp.Session(backend="cuda"):
        driver.replay(), gp.pause(), driver.replay()
    assert (is_noted(), is_noted()) == (True, False)


@pytest.fixture
def torch(driver, monkeypatch):
    """A stand-in whose profiler keeps CUPTI until it is asked to tear it down."""
    is_taken = variable(driver, "other_subscriber")

    class CUDAGraph:
        def replay(self):
            return "replayed"

    @contextmanager
    def profile(activity="CUDA"):
        profiler._prepare_profiler(None, [SimpleNamespace(name=activity)])
        is_taken.value = 1
        yield
        profiler._disable_profiler()

    names = ("_prepare_profiler", "_disable_profiler", "_toggle_collection_dynamic")
    profiler = SimpleNamespace(**dict.fromkeys(names, lambda *_: None), profile=profile)
    cuda = SimpleNamespace(CUDAGraph=CUDAGraph, is_initialized=lambda: True)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda, profiler=profiler))
    monkeypatch.setitem(sys.modules, "torch.cuda", cuda)
    monkeypatch.setitem(sys.modules, torch_profiler.IMPORTED_AS, profiler)
    monkeypatch.setattr(torch_profiler, "reclaim_cupti", lambda _: setattr(is_taken, "value", 0))
    return sys.modules["torch"]


def is_taken_back():
    try:
        gp.Session(backend="cuda").start().close()
    except gp.ProfilerError as error:
        refusal = str(error)
    else:
        return True
    assert "could crash a CUDA graph" in refusal
    return False


def test_cupti_is_left_to_torch_profiler_while_a_graph_that_it_traced_needs_it(torch):
    graph, other = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()

    def trace(activity="CUDA"):
        with torch.profiler.profile(activity):
            assert graph.replay() == "replayed"

    assert is_taken_back()
    trace(), other.replay()
    assert is_taken_back()
    trace(), graph.replay()
    assert not is_taken_back()
    trace("CPU")
    assert not is_taken_back()
    trace()
    assert is_taken_back()
    with torch.profiler.profile():
        graph.replay(), torch.profiler._toggle_collection_dynamic(False), graph.replay()
    assert not is_taken_back()
    graph = None
    assert is_taken_back()


def test_a_graph_from_before_the_first_session_may_have_been_traced(torch):
    graph = torch.cuda.CUDAGraph()
    with torch.profiler.profile():
        pass
    assert not is_taken_back()
    del graph
    assert is_taken_back()


def test_cupti_is_left_to_torch_profiler_while_a_graph_that_we_traced_needs_it(torch, driver):
    driver.capture(b"node")
    with gp.Session(backend="cuda"):
        driver.replay(), gp.pause(), driver.replay()
    with torch.profiler.profile():
        pass
    assert not is_taken_back()
