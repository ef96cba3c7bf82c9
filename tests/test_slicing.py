"""Work beside the user's code leaves that code's garbage collection as it was."""

import gc
import os
import threading
import weakref

import pytest

from gpuprof_nb._slicing import end_slice, own_work, sliced

USUAL = 700, 10, 10


class Plain:
    pass


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture(autouse=True)
def collections(monkeypatch):
    """The generation of each."""
    monkeypatch.setattr("gpuprof_nb._slicing._WORK_S", -1)
    found, before = [], gc.get_threshold()
    gc.set_threshold(*USUAL)
    gc.collect()
    gc.callbacks.append(note := lambda _, about: found.append(about["generation"]))
    yield found
    gc.callbacks.remove(note)
    gc.set_threshold(*before)


def analyse(rest):
    held = []
    with sliced(rest):
        for _ in range(20):
            held += [Plain() for _ in range(10_000)]
            end_slice()
        held.clear()


def test_an_analysis_brings_on_no_collection(collections):
    analyse(lambda _: [Plain() for _ in range(100)])
    assert collections == []
    assert gc.get_threshold()[0] == USUAL[0]


def test_the_codes_own_garbage_is_collected_meanwhile():
    is_freed = []

    def rest(_):
        first = weakref.ref(Cycle())
        for _ in range(3 * USUAL[0]):
            Cycle()
        is_freed.append(first() is None)

    analyse(rest)
    assert is_freed == [True] * 20


@pytest.mark.parametrize("threshold", [0, 5000])
def test_a_threshold_that_the_code_sets_meanwhile_stays(threshold):
    seen = []

    def rest(_):
        seen.append(gc.get_threshold()[0])
        if len(seen) == 5:
            gc.set_threshold(threshold)

    analyse(rest)
    assert gc.get_threshold()[0] == threshold
    assert bool(seen[-1]) == bool(threshold)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_two_threads_and_a_fork_leave_the_threshold_as_it_was():
    began, may_end = threading.Event(), threading.Event()

    def work():
        with own_work():
            began.set()
            may_end.wait()

    with own_work():
        (thread := threading.Thread(target=work)).start()
        began.wait()
    if not (child := os.fork()):
        os._exit(gc.get_threshold()[0] != USUAL[0])
    may_end.set()
    thread.join()
    assert (os.waitpid(child, 0)[1], gc.get_threshold()[0]) == (0, USUAL[0])
