"""Builds stand-in libraries once in a run, and gives each test of them a process of its own.

A vendor's runtime starts only once in a process. The processes are forked from one that has done
the imports and loaded no collector, which is many times quicker than a new Python.
"""

import atexit
import ctypes
import fcntl
import gc
import os
import signal
import subprocess
import sys
from ast import literal_eval
from functools import cache
from importlib import import_module

import pytest
from paths import NATIVE

PATIENCE_S = 120
INSIDE_OWN_PROCESS = "GPUPROF_TEST_INSIDE_OWN_PROCESS"


def run_folder(tmp_path_factory):
    """The one temporary folder that all the processes of this run share."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if {"PYTEST_XDIST_WORKER", INSIDE_OWN_PROCESS} & set(os.environ) else base


def variable(library, name):
    """One of a stand-in's ints, whose `value` a test sets or reads."""
    return ctypes.c_int.in_dll(library, name)


def built(tmp_path_factory, sources, *more_flags):
    """The folder of the libraries, given the source for each soname."""
    folder = run_folder(tmp_path_factory) / min(sources)
    folder.mkdir(exist_ok=True)
    # Without -Bsymbolic, a second copy would use the first one's state.
    flags = ["c++", "-std=c++17", "-shared", "-fPIC", "-pthread", "-Wl,-Bsymbolic", f"-I{NATIVE}"]
    flags += more_flags
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        builds = [
            subprocess.Popen([*flags, f"-Wl,-soname,{name}", source, "-o", folder / name])
            for name, source in sources.items()
            if not (folder / name).exists()
        ]
        assert {build.wait() for build in builds} <= {0}
    return folder


def run_apart(function, tmp_path, *arguments):
    """Calls a module's function in a new process. The arguments must be literals."""
    output = tmp_path / "output.txt"
    if status := forked(function, output, arguments):
        pytest.fail(f"its process exited with {status}\n{output.read_text()}", pytrace=False)


def forked(function, output, arguments, imports=()):
    """The exit status of a process that calls the function. It starts with `imports` done."""
    server = _server(imports)
    request = (str(output), function.__module__, function.__name__, arguments)
    try:
        print(repr((sys.path, *request)), file=server.stdin, flush=True)
        return int(server.stdout.readline())
    except BaseException:
        _server.cache_clear()  # Its late answer would be taken for the next test's.
        raise


@cache
def _server(imports):
    server = subprocess.Popen(
        [sys.executable, "-c", f"import {__name__}; {__name__}.serve()", *imports],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )
    atexit.register(server.communicate)
    return server


def serve():
    import_module("cffi").FFI().cdef("extern int warms_the_parser;")
    for module in sys.argv[1:]:
        import_module(module)
    for line in sys.stdin:
        sys.path[:], output, module, name, arguments = literal_eval(line)
        function = getattr(import_module(module), name)
        gc.freeze()  # Or each child's collections would copy all of this process's pages.
        if (child := os.fork()) == 0:
            _run(function, arguments, output)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _run(function, arguments, output):
    with open(output, "w") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    signal.alarm(PATIENCE_S)
    function(*arguments)
    sys.exit(0)  # A full exit, as a crash there is a fault too.
