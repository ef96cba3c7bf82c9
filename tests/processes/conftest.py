import os
from pathlib import Path

import pytest

import gpuprof_nb

HERE = Path(__file__).parent


@pytest.fixture(scope="module", autouse=True)
def importable():
    """Lets new processes import what this one does."""
    folders = [HERE, HERE.parent, Path(gpuprof_nb.__file__).parents[1]]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", os.pathsep.join(map(str, folders)), prepend=os.pathsep)
        yield
