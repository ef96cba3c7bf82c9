"""What changed from one profile to another."""

from dataclasses import dataclass

from ..._profile import Profile
from ..._units import SEPARATOR, duration
from ..activity import activity_of


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    a: Profile
    b: Profile

    def __repr__(self) -> str:
        a, b = activity_of(self.a), activity_of(self.b)
        wall = f"Wall time {duration(a.observed_ns)} → {duration(b.observed_ns)}"
        return f"{wall}{SEPARATOR}device busy {duration(a.busy_ns)} → {duration(b.busy_ns)}"

    def _ipython_display_(self) -> None:
        print(self)
