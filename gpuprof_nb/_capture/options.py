"""A session's options, checked."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from .._errors import ProfilerError
from .._files.target import Target
from .._process import Process
from . import native
from .kernel_filter import KernelFilter

MODES = ("trace", "counters", "metrics", "pc")
LAUNCH_CALLS, ALL_CALLS = "launch", "all"


@dataclass(frozen=True)
class Interval:
    """Between PC samples. With no value it is the device's default, and with no unit its unit."""

    value: int | None = None
    unit: str | None = None


@dataclass(frozen=True)
class Options:
    backend: str | None = None
    kernels: KernelFilter = KernelFilter()  # noqa: RUF009
    calls: frozenset[str] = frozenset({LAUNCH_CALLS})
    """Function names, and the words "launch" and "all"."""
    paused: bool = False
    delay_ns: int = 0
    duration_ns: int | None = None
    counters: tuple[str, ...] = ()
    counted_launches: int = 1
    """How many launches of each kernel and launch shape get counters; 0 for all."""
    metrics_interval_ns: int | None = None
    pc: Interval | None = None
    ops: bool = False
    save: Target | None = None
    flush_ns: int | None = None
    max_bytes: int | None = None
    """None leaves each process to choose a cap from the memory that it has."""
    children: bool = False
    process: Process | None = None
    """Which rank of a launcher's job the profile is to say that it is."""

    def __post_init__(self) -> None:
        if self.flush_ns is not None:
            self._check_streaming(self.flush_ns)
        interval = self.metrics_interval_ns
        if interval is not None and not 10_000 <= interval <= 10**9:
            raise ProfilerError("--metrics needs an interval from 10us to 1s.")
        if self.duration_ns == 0:
            raise ProfilerError("--duration must be more than 0. Leave it out for no limit.")

    def _check_streaming(self, flush_ns: int) -> None:
        if not self.save or self.save.ending != ".gpuprof":
            raise ProfilerError("--flush-every needs --save with a name that ends in .gpuprof.")
        if flush_ns < 10**7:
            raise ProfilerError("--flush-every needs a time of 10ms or more.")
        if self.max_bytes:
            raise ProfilerError(
                "--flush-every cannot be combined with --max-memory: its records go to the file, "
                "so they need no cap. Leave one of the two out."
            )
        if self.children:
            raise ProfilerError(
                "--flush-every cannot be combined with --children, whose profiles are merged at "
                'the end. Have the launcher start "gpuprof run --flush-every" for each rank.'
            )
        if self.counters or self.pc:
            raise ProfilerError(
                "--flush-every cannot be combined with --counters or --pc, which are worked out "
                "at the end. Use them on a shorter run, or with --duration."
            )

    @property
    def modes(self) -> tuple[str, ...]:
        wanted = (True, self.counters, self.metrics_interval_ns, self.pc)
        return tuple(mode for mode, chosen in zip(MODES, wanted, strict=True) if chosen)

    @property
    def named_calls(self) -> frozenset[str]:
        return self.calls - {LAUNCH_CALLS, ALL_CALLS}


def mode_bits(modes: Iterable[str]) -> int:
    return sum(native.constant(f"MODE_{mode.upper()}") for mode in modes)


def launch_count(launches: int | str) -> int:
    if launches == "all":
        return 0
    text = str(launches)
    if text.isascii() and text.isdigit() and 0 < int(text) < 2**63:
        return int(text)
    raise ProfilerError(f'--counter-launches needs a number above 0, or "all", not {launches!r}.')


def split_names(names: str | Iterable[str], flag: str) -> tuple[str, ...]:
    """Reads "a,b" or a list of such strings, and keeps the order."""
    items = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not all(isinstance(item, str) for item in items):
        raise ProfilerError(f"{flag} needs names as text, not {names!r}.")
    split = dict.fromkeys(name.strip() for item in items for name in item.split(","))
    split.pop("", None)
    if not split:
        raise ProfilerError(f"{flag} needs at least one name.")
    return tuple(split)


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence, with a space before it, that offers the nearest known names if any are near."""
    nearest = get_close_matches(name, list(known))
    return f" Did you mean {' or '.join(nearest)}?" if nearest else ""
