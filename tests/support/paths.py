"""Where the tests find things."""

import os
from pathlib import Path

import gpuprof_nb

SUPPORT = Path(__file__).parent
ROOT = SUPPORT.parents[1]
DATA, NATIVE, NOTEBOOKS = ROOT / "tests/data", ROOT / "native", ROOT / "notebooks"
SHARED = ROOT.parent / "shared"
"""Recordings that are not in the repository. A test that needs them skips without them."""
IMPORTABLE = os.pathsep.join([str(SUPPORT), str(Path(gpuprof_nb.__file__).parents[1])])
"""The PYTHONPATH with which a new process imports this folder, and the package under test."""
