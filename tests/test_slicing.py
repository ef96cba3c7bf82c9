"""Work beside the user's code leaves that code's garbage collection as it was."""

import gc
import os
import sys
import threading
import weakref

import pytest

import gpuprof_nb as gp
from gpuprof_nb._garbage import allowances, collection_paused, own_objects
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


@pytest.mark.parametrize("saved_at", [1, 5])
def test_a_threshold_that_the_code_saves_and_restores_meanwhile_is_as_it_was(saved_at):
    seen = []

    def rest(_):
        seen.append(gc.get_threshold())
        if len(seen) == saved_at:
            gc.set_threshold(100_000)
        elif len(seen) == 10:
            gc.set_threshold(*seen[saved_at - 1])

    analyse(rest)
    assert gc.get_threshold()[0] == USUAL[0]


def test_a_sessions_end_puts_right_a_threshold_that_was_restored_after_our_work():
    with gp.Session(backend="opencl"):
        with own_work():
            saved = gc.get_threshold()
        gc.set_threshold(*saved)
    assert gc.get_threshold()[0] == USUAL[0]


def test_a_round_threshold_of_the_codes_is_not_taken_for_one_of_ours():
    for objects in range(1, 10_000):
        allowances.grant(objects)
    for threshold in (1000, 2000, 5000, 10_000):
        gc.set_threshold(threshold)
        allowances.grant(0)
        assert gc.get_threshold()[0] == threshold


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


def make_a_full_collection_due():
    """CPython then makes the next automatic collection a full one."""
    lasting = [Plain() for _ in range(len(gc.get_objects()) // 3)]
    for _ in range(USUAL[2] + 1):
        gc.collect(1)
    return lasting


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="Its collector may have no generations.")
@pytest.mark.parametrize("ours", [own_work, own_objects])
def test_objects_that_outlast_our_work_leave_a_full_collection_to_the_code(ours, collections):
    with collection_paused():
        lasting = make_a_full_collection_due()
    with ours():
        first = weakref.ref(Cycle())
        lasting += [Plain() for _ in range(5 * USUAL[0])]
    lasting += [Plain() for _ in range(USUAL[0] // 2)]
    assert 2 not in collections
    assert first() is None
    lasting += [Plain() for _ in range(USUAL[0])]
    assert 2 in collections


@pytest.mark.parametrize("turn_off", [gc.disable, lambda: gc.set_threshold(0)])
def test_a_collector_that_is_off_stays_off(turn_off, collections):
    turn_off()
    try:
        with own_work():
            lasting = [Plain() for _ in range(5 * USUAL[0])]
        assert (len(lasting), collections) == (5 * USUAL[0], [])
    finally:
        gc.enable()
