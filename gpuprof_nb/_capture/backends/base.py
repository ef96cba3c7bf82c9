"""The Python half of a back end: all that shared code may ask of one vendor's runtime."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from typing import cast

from gpuprof_nb._model import Array, Device, Table, Text
from gpuprof_nb._model.device import SamplingMethod
from gpuprof_nb._model.readings import Load, Reading
from .. import native
from .counter_sets import Counter
from .module_code import ModuleCode
from .workload import Workload

MODES = ("trace", "counters", "metrics", "pc")
TIMES_CACHE = 4
"""Writing so many times a cache's size leaves nothing else in it."""


@dataclass(frozen=True)
class Interval:
    """Between PC samples. With no value it is the device's default, and with no unit its unit."""

    value: int | None = None
    unit: str | None = None


@dataclass(frozen=True)
class Trace:
    """What a back end may look at to say how a profile is distorted or incomplete."""

    kernels: Table
    """Before any filter."""
    transfers: Table
    calls: Array
    """The collectors' records."""
    call_names: Text
    kernel_calls: Array
    """The row of each kernel's call, or -1."""
    devices: Sequence[Device]
    counted_ids: Array
    """The correlations of the launches that have counters."""
    sampled: bool
    wall_ns: int


class Backend:
    name: str
    exclusive_modes: tuple[str, ...] = ()
    """Its hardware can collect only one of these at a time."""
    beneath: tuple[str, ...] = ()
    """The back ends that time its device work, and so take part when it is chosen."""
    resource_calls: tuple[str, ...] = ()
    """The functions that allocate, free or load code. Findings need them, listed or not."""
    times_samples = False
    """Whether each PC sample has its own time, rather than that of its batch."""
    always_probes = False
    """Whether a profile's devices get their modes too, so that its notes can give the reasons."""
    attaching_leaks = False
    """Whether each attach takes memory that the process never gets back."""
    no_samples_hint = ""
    """A further reason why a session may have no PC samples."""

    def serve_shell(self, shell: object) -> None:
        """Starts what it does between the profiled cells of this IPython shell."""

    def leave_shell(self, shell: object) -> None:
        """Undoes `serve_shell`."""

    def arm(self) -> None:
        """Cheap steps that work best before the runtime starts. `%load_ext` takes them."""

    def prepare(self, *, chosen: bool) -> None:
        """Gets ready for a session, or raises `ProfilerError` if this machine lacks the runtime.

        A back end that was not `chosen` by name must not start a runtime that is not in use.
        """

    def before_start(self) -> None:
        """Steps that are wanted only if the session really starts."""

    def before_window(self) -> str:
        """As `before_start`, beside running code. Returns what is in the way, to follow "while"."""
        self.before_start()
        return ""

    def after_last_session(self) -> None:
        """Undoes what a stop beside the running code had to leave in place."""

    def before_waiting(self) -> list[str]:
        """Steps before a flush or a stop, while all back ends still collect. Returns any notes."""
        return []

    def notes(self) -> list[str]:
        """What makes all of its profiles in this process incomplete, and the fix."""
        return []

    def trace_notes(self, trace: Trace) -> list[str]:
        """What makes this one profile incomplete or less exact."""
        return []

    def link_calls(self, calls: Array) -> Array:
        """Relates its calls to those of the back ends beneath it."""
        return calls

    def unlinked(self, calls: Array) -> Array | bool:
        """Which of its calls have no launch inside them, which a later batch may yet bring."""
        return False

    def workload(self, device: Device, size: int) -> Workload:
        """Its module is imported only now, as it may need packages that are not installed."""
        module = import_module(f"{__package__}.{self.name}.workload")
        return cast(Workload, getattr(module, f"{self.name.capitalize()}Workload")(device, size))

    def waits(self) -> list[Callable[[], object]]:
        """A call for each device or queue in use, which waits for its work with no session."""
        return []

    def cache_fills(self, stack: ExitStack) -> list[Callable[[], object]]:
        """A call for each device in use, which overwrites its cache until the stack is closed."""
        return []

    def gauges(self) -> dict[int, Callable[[], Reading]]:
        """A call for each device in use, which reads its state from outside the runtime.

        Asking for them is quick. A call's first use may be slow.
        """
        return {}

    def loads(self) -> dict[int, Callable[[], Load]]:
        """Likewise, for how busy each has been since the last call."""
        return {}

    def capacity(self, index: int) -> int | None:
        """The bytes of a device's memory, where `gauges` does not tell."""
        return None

    def free_memory(self) -> dict[int, tuple[int, int]]:
        """The free and total bytes of each device in use, or of all if none could be opened."""
        return {}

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

    def detailed_counters(self) -> list[Counter]:
        """What the default set also measures on kernels that are no library's."""
        return []

    def find_counters(self, name: str) -> list[Counter]:
        """What a set's or a counter's name stands for, or nothing if the name is unknown here."""
        return [found for found in self.counters() if name in (found.name, *found.sets)]

    def sampling_methods(self) -> tuple[SamplingMethod, ...]:
        """Those of its devices that can sample, the one that is used first."""
        return ()

    def fixed_sampling(self) -> Interval | None:
        """For a runtime that takes one interval as it starts, the one that it has started with."""
        return None

    def reserve_sampling(self, method: SamplingMethod, interval: int) -> None:
        """Tells such a runtime what to start with."""

    def read_code(self, module: str, sampled: Mapping[str, Mapping[int, int]]) -> ModuleCode:
        """The code of these symbols in a binary. `sampled` has the addresses seen in each."""
        return ModuleCode()

    def devices(self, *, probe: bool = True) -> list[Device]:
        """Without `probe`, the modes are left empty, as finding them out can be slow."""
        devices, probe = [], probe or self.always_probes
        for index, found in enumerate(native.ask(self.name, "devices")):
            name, kind, limits = found["name"], found["kind"], found.get("limits", {})
            why_not = self.why_not(index, kind) if probe else {}
            modes = tuple(mode for mode in MODES if probe and mode not in why_not)
            methods = self.sampling_methods() if "pc" in modes else ()
            devices.append(Device(self.name, index, name, kind, modes, why_not, limits, methods))
        return devices
