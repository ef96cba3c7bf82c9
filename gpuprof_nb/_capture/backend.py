"""The Python half of a back end: finding vendor libraries, and other profilers."""

from collections.abc import Mapping, Sequence

from .._device import Device, SamplingMethod
from . import native
from .counter_sets import Counter
from .module_code import ModuleCode
from .options import MODES


class Backend:
    name: str
    exclusive_modes: tuple[str, ...] = ()
    """Its hardware can collect only one of these at a time."""
    beneath: tuple[str, ...] = ()
    """The back ends that time its device work, and so take part when it is chosen."""
    chores: tuple[str, ...] = ()
    """The functions that allocate, free or load code. Findings need them, listed or not."""
    times_samples = False
    """Whether each PC sample has its own time, rather than that of its batch."""

    def arm(self) -> None:
        """Cheap steps that work best before the runtime starts. `%load_ext` takes them."""

    def prepare(self, *, chosen: bool) -> None:
        """Gets ready for a session, or raises `ProfilerError` if this machine lacks the runtime.

        A back end that was not `chosen` by name must not start a runtime that is not in use.
        """

    def before_start(self) -> None:
        """Steps that are wanted only if the session really starts."""

    def before_waiting(self) -> list[str]:
        """Steps before a flush or a stop, while all back ends still collect. Returns any notes."""
        return []

    def notes(self) -> list[str]:
        """What makes all of its profiles in this process incomplete, and the fix."""
        return []

    def call_names(self) -> list[str]:
        """The functions that `--calls` may name."""
        return list(native.ask(self.name, "calls"))

    def libraries(self) -> list[str]:
        """The paths of the vendor libraries in use."""
        return []

    def why_not(self, index: int, kind: str) -> dict[str, str]:
        """For each mode that this device cannot collect, the cause and the fix."""
        return {}

    def counters(self) -> list[Counter]:
        """What its devices offer."""
        return []

    def find_counters(self, name: str) -> list[Counter]:
        """What a set's or a counter's name stands for, or nothing if the name is unknown here."""
        return [found for found in self.counters() if name in (found.name, *found.sets)]

    def sampling_methods(self) -> tuple[SamplingMethod, ...]:
        """Those of its devices that can sample, the one that is used first."""
        return ()

    def read_code(self, module: str, sampled: Mapping[str, Sequence[int]]) -> ModuleCode:
        """The code of these symbols in a binary. `sampled` has the addresses seen in each."""
        return ModuleCode()

    def devices(self, *, probe: bool = True) -> list[Device]:
        """Without `probe`, the modes are left empty, as finding them out can be slow."""
        devices = []
        for index, found in enumerate(native.ask(self.name, "devices")):
            name, kind, limits = found["name"], found["kind"], found.get("limits", {})
            why_not = self.why_not(index, kind) if probe else {}
            modes = tuple(mode for mode in MODES if probe and mode not in why_not)
            methods = self.sampling_methods() if "pc" in modes else ()
            devices.append(Device(self.name, index, name, kind, modes, why_not, limits, methods))
        return devices
