"""However a program under `gpuprof run` ends, it ends as under Python, with its profile saved."""

import signal
import subprocess
import sys

import pytest
from shell import names

import gpuprof_nb as gp

START = """\
import atexit, ctypes, os, pickle, signal, sys, threading, time
from opencl_work import Work
work = Work()
work.add(); work.read()
def ready(): print("ready", flush=True)
"""


@pytest.fixture
def run(tmp_path, importable):
    def ran(body, *, terminated=False, program=("job.py",)):
        (tmp_path / "job.py").write_text(START + body)
        command = [sys.executable, "-m", "gpuprof_nb", "run", "--save", "a.gpuprof", *program]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, cwd=tmp_path, text=True, **pipes) as process:
            if terminated:
                assert process.stdout.readline() == "ready\n"
                process.terminate()
            out, errors = process.communicate()
        profile = gp.load(tmp_path / "a.gpuprof")
        assert names(profile)[0] == "add"
        return process.returncode, out, errors, profile

    return ran


@pytest.mark.parametrize(
    "body",
    [
        "ready(); time.sleep(60)",
        "ready()\nwhile True: work.add(); work.read()",
        # Python's own handlers do not run until such a call returns.
        "ready(); work.spin(2_000_000_000); work.spin(2_000_000_000); work.read()",
        "assert signal.getsignal(15) == signal.SIG_DFL\n"
        "signal.signal(15, signal.signal(15, print)); ready(); time.sleep(60)",
    ],
    ids=["asleep", "launching", "in a long call", "default restored"],
)
def test_sigterm_saves_and_then_ends_the_program(run, body):
    status, out, errors, _ = run(f"{body}\nprint('went on')", terminated=True)
    assert (status, errors) == (-signal.SIGTERM, "")
    assert "work.add()" in out
    assert not out.startswith("went on")


@pytest.mark.parametrize(
    ("ending", "expected"),
    [("sys.exit(7)", 7), ("signal.signal(15, signal.SIG_DFL); os.kill(os.getpid(), 15)", -15)],
)
def test_a_programs_own_handler_runs(run, ending, expected):
    handler = f"def mine(*_):\n    print('mine', flush=True); {ending}; print('went on')\n"
    body = f"{handler}signal.signal(15, mine); ready(); time.sleep(60)"
    status, out, *_ = run(body, terminated=True)
    assert (status, out.startswith("mine\n"), "\nwent on" in out) == (expected, True, False)


def test_a_forked_worker_is_terminated_as_ever(run):
    body = """
if not (child := os.fork()): time.sleep(60)
os.kill(child, 15); print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))"""
    status, out, *_ = run(body)
    assert (status, out.splitlines()[0]) == (0, "-15")


@pytest.mark.parametrize("program", [["job.py"], ["-m", "job"]])
def test_main_outlives_threads_and_exit_handlers(run, program):
    body = """
class Mine: pass
def check(who): print(who, type(pickle.loads(pickle.dumps(Mine()))).__name__, sys.argv[0][-6:])
threading.Timer(0.2, check, ["thread"]).start(); atexit.register(check, "exit")"""
    status, out, errors, _ = run(body, program=program)
    assert (status, errors) == (0, "")
    assert (out.splitlines()[0], out.splitlines()[-1]) == ("thread Mine job.py", "exit Mine job.py")


@pytest.mark.parametrize("body", ["sys.stdout.close()", "sys.stdout = open('log', 'w')"])
def test_the_report_is_printed_whatever_became_of_stdout(run, body):
    status, out, errors, _ = run(body)
    assert (status, errors, "1 kernel" in out) == (0, "", True)
