"""Waits for a condition, where a test would otherwise sleep and hope."""

import time

from gpuprof_nb._capture import native


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.001)


def collection_stopped():
    """A range opens only while some session in this process is collecting."""
    library = native.load()[1]
    library.gp_range_close(opened := library.gp_range_open(b"still collecting"))
    return not opened
