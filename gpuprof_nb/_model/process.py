"""Which of a job's processes a profile comes from, and how its clock stands to the others'."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Process:
    rank: int
    pid: int = 0
    clock: str = ""
    """Equal for processes that share a monotonic clock. Profiles get shared, so it is opaque."""
    offset_ns: int = 0
    """Adding it to this process's times puts them on the common clock."""
    offset_error_ns: int | None = None
    """None if unknown."""
    world_size: int = 0
    """How many ranks the job has, or 0 if unknown."""

    def __post_init__(self) -> None:
        # One from a file must fit the columns that it goes into.
        if (
            not 0 <= self.rank < 1 << 31
            or max(abs(self.offset_ns), self.offset_error_ns or 0) >> 62
        ):
            raise ValueError("a rank or clock offset is out of range")
