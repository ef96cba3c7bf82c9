"""The C boundary, as Python functions that raise `ProfilerError`."""

import json
import os
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from gpuprof_nb._model import Array, ProfilerError, Text
from gpuprof_nb._model.privacy import redacted_note
from gpuprof_nb._model.runtimes import runtime_of


def _find_library() -> Path:
    """Beside this file, or in the installed package where this file is in a source checkout."""
    beside = Path(__file__).with_name("libgpuprof.so")
    installed = (Path(folder, *beside.parts[-3:]).absolute() for folder in sys.path)
    return next(filter(os.path.exists, (beside, *installed)), beside)


LIBRARY = _find_library()
_STATED_LAYERS = ("sycl", "ur", "level_zero", "cuda")
_thread = threading.local()


@cache
def load() -> tuple[Any, Any]:
    """cffi's two handles: one for C types, and one for the library's functions and constants."""
    names: dict[str, Any] = {}
    try:
        # The build wrote it from gpuprof.h.
        exec(LIBRARY.with_name("gpuprof.ffi").read_bytes(), names)
        return names["ffi"], names["ffi"].dlopen(str(LIBRARY))
    except OSError as error:
        raise ProfilerError(
            f"The collectors cannot be loaded, so nothing can be profiled here ({error}). "
            "They need Linux, and a C++17 compiler when gpuprof-nb is installed. Saved profiles "
            "still open with gp.load()."
        ) from None


@cache
def constant(name: str) -> int:
    return int(getattr(load()[1], f"GP_{name}"))


def encode(text: str) -> bytes:
    # C would end the string at a NUL.
    return text.replace("\0", "\ufffd").encode("utf-8", "surrogatepass")


def encode_list(items: Iterable[str]) -> bytes:
    return encode("".join(f"{item}\n" for item in items))


def address(value: object) -> Any:
    return load()[0].cast("void*", 0 if value is None else id(value))


def decode(pointer: Any) -> str:
    data: bytes = load()[0].string(pointer)
    try:
        # A path that is not in the locale's encoding has surrogates, and must come back as it was.
        return data.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        return data.decode("utf-8", "replace")


def call(function: str, *arguments: object) -> None:
    library = load()[1]
    if getattr(library, f"gp_{function}")(*arguments) != library.GP_OK:
        raise ProfilerError(decode(library.gp_last_error()))


def call_for(result_type: str, function: str, *arguments: object) -> Any:
    """Calls a function whose last argument receives its result."""
    result = load()[0].new(f"{result_type}*")
    call(function, *arguments, result)
    return result[0]


def text(text_id: int) -> str:
    return decode(load()[1].gp_text_value(text_id))


@cache
def backend_names() -> tuple[str, ...]:
    """The back ends in this build, in the order that correlations encode."""
    return tuple(map(decode, takewhile(bool, map(load()[1].gp_backend_name, count()))))


def tell(backend: str, key: str, value: str) -> None:
    call("backend_set", encode(backend), encode(key), os.fsencode(value))


def ask(backend: str, question: str, *arguments: object) -> Any:
    lines = encode("\n".join(map(str, (question, *arguments))))
    return json.loads(decode(call_for("char*", "backend_ask", encode(backend), lines)))


def loaded(prefix: str) -> list[str]:
    """The paths of the libraries in this process whose file names start so."""
    with suppress(ProfilerError):  # Without the collectors, no library matters.
        answer = call_for("char*", "loaded_libraries", os.fsencode(prefix))
        return list(json.loads(os.fsdecode(load()[0].string(answer))))
    return []


def create_session(**options: object) -> int:
    """Takes the fields of `gp_options`, with lists of names as lists."""
    ffi = load()[0]
    fields = dict(options)
    for name, value in options.items():
        if isinstance(value, str | list):
            text = encode(value) if isinstance(value, str) else encode_list(value)
            fields[name] = ffi.new("char[]", text)
    return int(call_for("uint64_t", "session_create", ffi.new("gp_options*", fields)))


def refusal(session: int) -> str:
    """Why one of its back ends did not attach, as CUPTI cannot on a full GPU, or else nothing."""
    return redacted_note(text(call_for("gp_text", "session_refusal", session)))


@cache
def record_type(table: str) -> np.dtype[np.void]:
    """The numpy layout of a table's records, read from the C header."""
    ffi = load()[0]
    struct = ffi.typeof(f"gp_{table.removesuffix('s')}")
    return np.dtype(
        {
            "names": [name for name, _ in struct.fields],
            "formats": [field.type.cname.removesuffix("_t") for _, field in struct.fields],
            "offsets": [field.offset for _, field in struct.fields],
            "itemsize": ffi.sizeof(struct),
        }
    )


def call_tree() -> Array:
    """The nodes of the process's call tree, in order of id."""
    ffi, library = load()
    frames = np.empty(library.gp_frames_copy(ffi.NULL, 0), record_type("frames"))
    library.gp_frames_copy(ffi.from_buffer("gp_frame[]", frames), len(frames))
    return frames


def declare_own_thread() -> None:
    """It is not sampled, and its calls get no records."""
    load()[1].gp_own_thread()
    _thread.is_own = True


def is_own_thread() -> bool:
    return hasattr(_thread, "is_own")


def stack_here() -> int:
    """The id that a launch from the caller would have in the call tree."""
    return int(load()[1].gp_stack_here())


def take(session: int, table: str) -> Array:
    """Moves a table's records out of the session."""
    ffi = load()[0]
    taken, left = ffi.new("size_t*"), ffi.new("size_t*")
    table_id = constant(table.upper())
    call("session_take", session, table_id, ffi.NULL, 0, taken, left)
    records = np.empty(left[0], record_type(table))
    if len(records):
        call("session_take", session, table_id, ffi.from_buffer(records), len(records), taken, left)
    return records[: taken[0]]


def peek(session: int, table: str, since_ns: int, until_ns: int, most: int) -> tuple[Array, int]:
    """A copy of the latest records that reach into that time, and from when none is missing."""
    ffi, records = load()[0], np.empty(most, record_type(table))
    since, table_id = ffi.new("int64_t*", since_ns), constant(table.upper())
    room = ffi.from_buffer(records), most
    copied = call_for("size_t", "session_peek", session, table_id, since, until_ns, *room)
    return records[most - copied :], since[0]


def backend_of(correlations: Array) -> Array:
    """Positions in `backend_names()`."""
    return correlations >> constant("BACKEND_SHIFT")


def layers_of(calls: Array) -> Text:
    places = backend_of(calls["correlation"])
    if calls["layer"].any():
        places = np.where(calls["layer"], len(backend_names()) - 1 + calls["layer"], places)
    return _layer_names()[places]


@cache
def _layer_names() -> Text:
    """Each back end's own, and then those that a call can state."""
    stated = sorted(_STATED_LAYERS, key=lambda layer: constant(f"LAYER_{layer.upper()}"))
    names = Text.of([*(runtime_of(name).layer for name in backend_names()), *stated])
    return Text(names.codes.astype(np.int8), names.values)
