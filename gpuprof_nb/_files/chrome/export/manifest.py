"""The "gpuprof" property of an export: all that it takes, beside the events, to load it back."""

from dataclasses import dataclass
from typing import Literal

from gpuprof_nb._files.archive.layout import Part

CATEGORIES = {"ranges": "range", "calls": "call", "kernels": "kernel", "transfers": "transfer"}
"""The tables whose rows are slices. The rows of the others are metadata, which viewers ignore."""
LAYER_CATEGORIES = {"sycl": "SYCL", "ur": "API", "level_zero": "API", "cuda": "API"}
"""Those that sycl-prof gives to calls, for a profile that has SYCL in it."""
SLICE_COLUMNS = ("name", "start_ns", "end_ns")
ROW_PREFIX = "gpuprof_"
StoredType = Literal["text", "bool", "int32", "int64", "uint64", "float32", "float64"]


@dataclass(frozen=True)
class Manifest:
    version: int
    profile: Part
    columns: dict[str, dict[str, StoredType]]
    """By table. An event leaves out a column that is null, or zero or empty, in every row."""
    unmeasured: dict[str, list[str]]
    """By table, the columns that are null in every row."""
