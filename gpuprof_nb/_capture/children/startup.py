"""Copied to a session's folder as sitecustomize.py, which each new Python runs as it starts.

It must parse on any Python 3. multiprocessing's children also run it by another name, since a
fork server may be older than the session.
"""

import os
import sys
from contextlib import suppress
from importlib import import_module
from types import ModuleType

# The folder of `_capture` as a package of its own, so that gpuprof_nb and numpy stay unimported.
_ALIAS = "_gpuprof_capture"


def _join(folder: str) -> None:
    if _ALIAS not in sys.modules:
        package = ModuleType(_ALIAS)
        package.__path__ = [os.readlink(os.path.join(folder, "capture-link"))]
        sys.modules[_ALIAS] = package
    import_module(_ALIAS + ".children.agent").join(folder, by_ticket=__name__ != "sitecustomize")


def _run_the_hidden_one(folder: str) -> None:
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    ours = sys.modules.pop("sitecustomize")
    try:
        import_module("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


if __name__ in ("sitecustomize", "gpuprof_ticket"):
    with suppress(Exception):  # Nothing of ours may stop the user's process.
        _join(os.path.dirname(__file__))
    if __name__ == "sitecustomize":
        _run_the_hidden_one(os.path.dirname(__file__))
