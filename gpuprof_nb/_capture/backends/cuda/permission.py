"""Whether NVIDIA's driver lets this process use the GPU's performance counters."""

import re
from contextlib import suppress
from pathlib import Path

DRIVER_SETTINGS = Path("/proc/driver/nvidia/params")
PROCESS_STATUS = Path("/proc/self/status")
_CAP_SYS_ADMIN, _CAP_PERFMON = 21, 38

FIX = (
    "The driver allows this to administrators only. Run as root, or give a container "
    "--cap-add SYS_ADMIN, or put "
    '"options nvidia NVreg_RestrictProfilingToAdminUsers=0" in a file in /etc/modprobe.d and '
    "reboot."
)


def denied() -> bool:
    """False where it cannot be told. CUPTI then has the last word."""
    with suppress(OSError):
        restricted = re.search(r"^RmProfilingAdminOnly: 1", DRIVER_SETTINGS.read_text(), re.M)
        held = re.search(r"^CapEff:\s*(\w+)", PROCESS_STATUS.read_text(), re.M)
        if restricted and held:
            return not int(held[1], 16) & (1 << _CAP_SYS_ADMIN | 1 << _CAP_PERFMON)
    return False
