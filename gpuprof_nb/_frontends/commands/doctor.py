"""`gpuprof doctor`: what can be collected here, and how to fix what cannot."""

from textwrap import fill

from gpuprof_nb._capture import backends, native
from gpuprof_nb._capture.backends.base import Backend
from gpuprof_nb._capture.origin import LineWatch, Origin
from gpuprof_nb._model import Device, ProfilerError
from .self_test import verdict


def doctor(self_test: bool) -> int:
    """Exits with 1 if nothing can be traced, or if the self-test fails."""
    native.load()
    backends.arm()
    devices = [device for backend in backends.BACKENDS.values() for device in _examine(backend)]
    print("source lines")
    try:
        LineWatch(Origin.of_caller()).end()
        _say("Launches can be tied to their lines.")
    except ProfilerError as error:
        _say(str(error))
    if not any("trace" in device.modes for device in devices):
        return 1
    return int(self_test and not _passes(devices))


def _examine(backend: Backend) -> list[Device]:
    print(backend.name)
    try:
        devices = backends.survey(backend)
    except ProfilerError as error:
        _say(str(error))
        return []
    for library in backend.libraries():
        _say(f"Using {library}")
    for note in backend.notes():
        _say(note)
    for device in devices:
        _say(f"Device {device.index}, {device.name}: {', '.join(device.modes) or 'nothing'}")
        for mode, reason in device.why_not.items():
            _say(f"No {mode}. {reason}", depth=2)
    return devices


def _passes(devices: list[Device]) -> bool:
    print("self-test")
    outcomes = set()
    for device in devices:
        _say(f"{device.backend} device {device.index}, {device.name}")
        for mode in device.modes:
            outcome, reason = verdict(device, mode)
            _say(f"{mode}: {outcome}. {reason}", depth=2)
            outcomes.add(outcome)
    return "passed" in outcomes and "FAILED" not in outcomes


def _say(text: str, depth: int = 1) -> None:
    indent = "  " * depth
    lines = fill(text, 100, initial_indent=indent, subsequent_indent=indent, break_long_words=False)
    print(lines, flush=True)
