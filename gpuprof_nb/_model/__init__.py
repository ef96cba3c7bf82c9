"""The profile and its tables, and the arithmetic on them that every other layer uses."""

from .device import Device
from .errors import ProfilerError
from .process import Process
from .profile import Profile, Source
from .schema import TABLES
from .table import Array, Table, Text

__all__ = [
    "TABLES",
    "Array",
    "Device",
    "Process",
    "Profile",
    "ProfilerError",
    "Source",
    "Table",
    "Text",
]
