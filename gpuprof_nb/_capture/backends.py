"""The back ends, and which of them a session uses."""

from contextlib import suppress
from functools import cache

from .._device import Device
from .._errors import ProfilerError
from . import native
from .backend import Backend
from .cuda import Cuda
from .level_zero import LevelZero
from .opencl import OpenCL
from .options import Options, suggestion
from .rocm import Rocm
from .sycl import Sycl

BACKENDS: dict[str, Backend] = {
    backend.name: backend for backend in (Cuda(), OpenCL(), LevelZero(), Rocm(), Sycl())
}


def arm() -> None:
    for backend in BACKENDS.values():
        backend.arm()


def find(name: str) -> Backend:
    if name not in BACKENDS:
        raise ProfilerError(f"--backend must be one of {', '.join(BACKENDS)}, not {name!r}.")
    return BACKENDS[name]


def prepare(options: Options) -> list[Backend]:
    """The back ends that can take part. One that was chosen by name must."""
    arm()
    ready = []
    names = native.backend_names()
    if options.backend:
        beneath = BACKENDS[options.backend].beneath
        names = (*(name for name in names if name in beneath), options.backend)
    for name in names:
        try:
            BACKENDS[name].prepare(chosen=name == options.backend)
            ready.append(BACKENDS[name])
        except ProfilerError:
            if name == options.backend:
                raise
    for backend in ready:
        if len(clash := [mode for mode in options.modes if mode in backend.exclusive_modes]) > 1:
            raise ProfilerError(
                f"--{' and --'.join(clash)} cannot be combined on {backend.name}, where they use "
                "the same hardware. Run the cell once with each."
            )
    _check_calls(options.named_calls, ready)
    return ready


def _check_calls(names: frozenset[str], backends: list[Backend]) -> None:
    known: set[str] = set()
    for backend in backends if names else ():
        with suppress(ProfilerError):
            known.update(backend.call_names())
    for name in sorted(names - known):
        raise ProfilerError(
            f"--calls names {name!r}, which is no function of "
            f"{' or '.join(backend.name for backend in backends) or 'any runtime'} here."
            f'{suggestion(name, known)} It takes "launch", "all" or function names.'
        )


@cache
def device_at(backend: str, index: int) -> Device:
    with suppress(ProfilerError, StopIteration):
        return next(found for found in find(backend).devices(probe=False) if found.index == index)
    return Device(backend, index, f"{backend} device {index}", "other")


def survey(backend: Backend) -> list[Device]:
    """The back end's devices. Raises `ProfilerError` with the reason if it has none."""
    backend.prepare(chosen=True)
    return backend.devices()


def devices() -> list[Device]:
    """Each device here, what it can collect, and why it cannot collect the rest."""
    native.load()
    found = []
    for backend in BACKENDS.values():
        with suppress(ProfilerError):
            found += survey(backend)
    return found
