"""A small real workload for each back end, which needs no framework."""

from typing import Protocol

from gpuprof_nb._model import Array


class Workload(Protocol):
    """Works on one array of float32, whose length is a multiple of 256."""

    def upload(self, values: Array) -> None: ...

    def scale(self, factor: float) -> None:
        """Multiplies each value, with the kernel "scale"."""

    def iterate(self, steps: int) -> None:
        """Steps each value through the logistic map, with the kernel "iterate"."""

    def download(self) -> Array: ...
