"""The layers of software that calls belong to."""

import re

from ._table import Text

_PREFIX = re.compile(r"_*(cuda|cu|cl|hip|hsa|ze|ur|pi)[A-Z_]")
_BY_PREFIX = {"cu": "cuda", "cl": "opencl", "ze": "level_zero", "pi": "ur"}
_SYCL_WAIT = re.compile(r"(\w+[.:]+)?(wait|barrier)\b")


def layer_of_backend(backend: str) -> str:
    return "hip" if backend == "rocm" else backend


def layer_of_call(name: str) -> str:
    """As far as a name tells. It is empty for one that follows no vendor's pattern."""
    if found := _PREFIX.match(name):
        return _BY_PREFIX.get(found[1], found[1])
    return "sycl" if _SYCL_WAIT.match(name) else ""


def layers_of_calls(names: Text) -> Text:
    layers = Text.of(map(layer_of_call, names.values))
    return Text(layers.codes.astype("int8")[names.codes], layers.values)
