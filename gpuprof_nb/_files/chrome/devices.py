"""Makes devices from the `deviceProperties` that torch.profiler writes."""

from collections.abc import Iterable
from typing import Any

from gpuprof_nb._analysis.occupancy import published_limits
from gpuprof_nb._model import Device


def described(properties: Any) -> list[dict[str, Any]]:
    listed = properties if isinstance(properties, list) else []
    return [device for device in listed if isinstance(device, dict)]


def backend_of_devices(properties: Any) -> str | None:
    for device in described(properties):
        name = str(device.get("name"))
        if "AMD" in name or "Radeon" in name or device.get("warpSize") == 64:
            return "rocm"
        if "Intel" in name:
            return "sycl"
    return None


def devices_of(properties: Any, backend: str, indices: Iterable[int]) -> list[Device]:
    by_index = {str(device.get("id")): device for device in described(properties)}
    devices = []
    for index in indices:
        device = by_index.get(str(index)) or _same_for_all(by_index.values())
        name = str(device.get("name") or f"GPU {index}")
        devices.append(Device(backend, index, name, "gpu", _limits=_limits(device, backend)))
    return devices


def _same_for_all(devices: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """ROCm numbers work by agent, CPUs included, so a kernel's device may not be listed."""
    unnumbered = [device | {"id": None} for device in devices]
    return unnumbered[0] if unnumbered and all(d == unnumbered[0] for d in unnumbered) else {}


def _limits(device: dict[str, Any], backend: str) -> dict[str, int | str]:
    major, minor, units = (device.get(key) for key in ("computeMajor", "computeMinor", "numSms"))
    # On AMD these numbers do not tell the architecture: gfx906, gfx908 and gfx90a are all 9.0.
    if backend != "cuda" or not isinstance(major, int) or not isinstance(minor, int):
        return {}
    counted = isinstance(units, int) and 0 < units < 2**15
    return published_limits(f"{major}.{minor}", units if counted else None)
