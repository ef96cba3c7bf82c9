"""A small real workload for each back end, which needs no framework."""

from importlib import import_module
from typing import Protocol

from ..._device import Device
from ..._table import Array


class Workload(Protocol):
    """Works on one array of float32, whose length is a multiple of 256."""

    def upload(self, values: Array) -> None: ...

    def scale(self, factor: float) -> None:
        """Multiplies each value, with the kernel "scale"."""

    def iterate(self, steps: int) -> None:
        """Steps each value through the logistic map, with the kernel "iterate"."""

    def download(self) -> Array: ...


def workload_for(device: Device, size: int) -> Workload:
    # Each is imported only for its own device, as it needs that device's packages.
    module = "sycl" if device.backend == "level_zero" else device.backend
    kind = getattr(import_module(f"{__name__}.{module}"), f"{module.capitalize()}Workload")
    workload: Workload = kind(device, size)
    return workload
