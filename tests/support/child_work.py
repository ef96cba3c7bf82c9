"""What the tests' child processes run. Importing this imports no GPU library."""

import os
import signal
import sys


def add(times):
    from opencl_work import Work

    work = Work()
    for _ in range(times):
        work.add()
    return work.read()


def add_and_vanish(times):
    add(times)
    os._exit(7)


def add_and_get_killed(times):
    add(times)
    os.kill(os.getpid(), signal.SIGKILL)


def heavy_imports():
    return sorted({"gpuprof_nb", "numpy", "pyarrow"} & set(sys.modules))
