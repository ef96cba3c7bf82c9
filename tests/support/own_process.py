"""Runs a test that is marked `own_process` under a pytest of its own."""

import os
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from stand_in_processes import INSIDE_OWN_PROCESS, forked, run_folder

# Most of a short test's time would go to these. None of them loads a collector or a runtime.
SLOW_IMPORTS = (
    *(
        "hypothesis",
        "shell",
        "gpuprof_nb._frontends.magics.gpuprofile",
        "gpuprof_nb._files.loading",
    ),
    *("gpuprof_nb._files.saving", "pyarrow.compute", "pyarrow.parquet"),
    *filter(find_spec, ["pandas"]),
)


def run_in_own_process(item, variables):
    """A GPU's test gets a new Python, as does one whose variables may be read at start-up."""
    folder = Path(tempfile.mkdtemp(dir=run_folder(item.config._tmp_path_factory), prefix="own-"))
    output, root = folder.with_suffix(".txt"), str(item.config.rootpath)
    words = ["-qsrs", "-p", "no:cacheprovider", f"--basetemp={folder}", item.nodeid]
    if find_spec("pytest_timeout"):
        words += ["-p", "pytest_timeout"]
    environment = os.environ | variables
    environment |= {INSIDE_OWN_PROCESS: "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    environment.pop("PYTEST_ADDOPTS", None)  # Its -n would start workers for this one test.
    if variables or item.get_closest_marker("gpu"):
        command = [sys.executable, "-m", "pytest", *words]
        with output.open("w") as file:
            status = subprocess.call(command, cwd=root, env=environment, stdout=file, stderr=file)
    else:
        status = forked(run_pytest, output, (root, environment, words), SLOW_IMPORTS)
    said = output.read_text(errors="replace")
    print(said)
    if status != 0:
        pytest.fail(f"its process exited with {status}", pytrace=False)
    for line in said.splitlines():
        if line.startswith("SKIPPED"):
            pytest.skip(line.split(": ", 1)[-1])


def run_pytest(root, environment, words):
    os.chdir(root)
    os.environ.clear()
    os.environ.update(environment)
    sys.exit(pytest.main(words))
