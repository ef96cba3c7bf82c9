"""Installs the hooks that tie kernels to a model."""

from ..import_watch import after_import
from .jax import compiling
from .patching import once_imported
from .pytorch import dynamo, inductor, modules


def hook_compilers() -> None:
    """These must be there when a model is compiled, which may be long before it is profiled."""
    once_imported(inductor.MODULE, inductor.install)
    once_imported(compiling.MODULE, compiling.install)


def hook_for_session() -> None:
    hook_compilers()
    once_imported(dynamo.MODULE, dynamo.install)
    after_import(modules.MODULE, modules.watch)
    modules.watch()
