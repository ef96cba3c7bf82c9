"""Whatever befalls the profiled code, nothing hangs or crashes, and what was collected is kept."""

from interrupting import Cells


def test_interrupts_at_random_moments(cl_notebook):
    Cells(cl_notebook, "work.add()").interrupt_at_random(100)
