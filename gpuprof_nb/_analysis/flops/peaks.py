"""The dense peaks that the makers' data sheets give, at boost clocks and without sparsity."""

import re
from collections.abc import Sequence

from gpuprof_nb._model import Device

_FORMATS = ("float16", "bfloat16", "tf32", "float32", "float8", "float64")
# In TFLOP/s, by a pattern of the device's name. The first that fits holds, and 0 is for unknown.
_PEAKS = {
    r"\bMIG\b": (0, 0, 0, 0, 0, 0),
    r"\bH[12]00 NVL": (835.5, 835.5, 417.5, 60, 1670.5, 60),
    r"\bH100 PCIe": (756.5, 756.5, 378, 51.2, 1513, 51.2),
    r"\bH100 80GB HBM3|\bH100.SXM|\bH200\b": (989.4, 989.4, 494.7, 66.9, 1978.9, 66.9),
    r"\bA100\b": (312, 312, 156, 19.5, 0, 19.5),
    r"\bA10\b": (125, 125, 62.5, 31.2, 0, 0),
    r"\bL40S\b": (362, 362, 183, 91.6, 733, 0),
    r"\bL4\b": (121, 121, 60, 30.3, 242.5, 0),
    r"\bT4\b": (65, 0, 0, 8.1, 0, 0),
    r"\bV100.SXM2": (125, 0, 0, 15.7, 0, 7.8),
    r"\bV100.PCIE": (112, 0, 0, 14, 0, 7),
}


def peak_of(devices: Sequence[Device], number_format: str, *, tf32: bool) -> float:
    """In FLOP/s, for one of the devices. 0 if it is unknown, or if they are not all alike."""
    names = {device.name for device in devices}
    name = "tf32" if tf32 and number_format == "float32" else number_format.partition("_")[0]
    if len(names) != 1 or name not in _FORMATS:
        return 0
    (device,) = names
    peaks = next((each for pattern, each in _PEAKS.items() if re.search(pattern, device)), None)
    return peaks[_FORMATS.index(name)] * 1e12 if peaks else 0
