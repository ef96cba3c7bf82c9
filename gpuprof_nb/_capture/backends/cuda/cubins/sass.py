"""Finds nvdisasm and reads its listing of a cubin's machine instructions."""

import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from gpuprof_nb._model import ProfilerError
from .elf import Cubin, Function

_TIME_LIMIT_S = 30.0
_INSTALL = 'Install the current one with "pip install -U nvidia-cuda-nvdisasm".'
_INSTRUCTION = re.compile(r"\s*/\*([0-9a-f]{4,})\*/\s+(\S.*)")
_LOCAL_LABEL = re.compile(r"`\((\.L\w+)\)")


def disassemble(cubin: Cubin, functions: Mapping[str, Function]) -> dict[str, dict[int, str]]:
    """The listing of just these functions. A ProfilerError says why there is none."""
    program = find_nvdisasm()
    if not program:
        raise ProfilerError(f"Machine instructions are not shown without nvdisasm. {_INSTALL}")
    indices = ",".join(str(each.symbol_index) for each in functions.values())
    command = [program, "--print-code", "--no-dataflow", "--cuda-function-index", indices]
    try:
        with NamedTemporaryFile(suffix=".cubin") as file:
            file.write(cubin.image)
            file.flush()
            run = subprocess.run(
                [*command, file.name],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_TIME_LIMIT_S,
            )
    except subprocess.TimeoutExpired:
        raise ProfilerError(
            f"Some machine instructions are not shown: nvdisasm took over {_TIME_LIMIT_S:g} s. "
            "Sample fewer kernels with --kernel."
        ) from None
    except OSError as error:
        raise _failure(error.strerror or "it did not start") from None
    if run.returncode:
        reason = " ".join(run.stderr.replace(file.name, "module.cubin").split())
        raise _failure(reason[:200] or f"exit status {run.returncode}")
    return parse_listing(run.stdout, functions)


def parse_listing(listing: str, functions: Mapping[str, Function]) -> dict[str, dict[int, str]]:
    """By symbol, the text at each offset within the function."""
    labels: dict[str, tuple[int, dict[int, str]]] = {}
    section: dict[int, str] = {}
    pending: list[str] = []
    for line in listing.splitlines():
        if instruction := _INSTRUCTION.match(line):
            address = int(instruction[1], 16)
            section[address] = " ".join(instruction[2].rstrip("; \t").split())
            labels.update(dict.fromkeys(pending, (address, section)))
            pending = []
        elif line.split()[:1] == [".section"]:
            section, pending = {}, []
        elif line.endswith(":"):
            pending.append(line[:-1].strip())

    # The views show offsets and no labels, so a branch has to name its target's offset.
    def resolved(text: str, start: int) -> str:
        return _LOCAL_LABEL.sub(
            lambda use: hex(labels[use[1]][0] - start) if use[1] in labels else use[0], text
        )

    return {
        symbol: {
            address - function.start: resolved(text, function.start)
            for address, text in labels[symbol][1].items()
            if 0 <= address - function.start < function.size
        }
        for symbol, function in functions.items()
        if symbol in labels
    }


def find_nvdisasm() -> str | None:
    return next((path for path in _candidates() if shutil.which(path)), None)


def _candidates() -> Iterator[str]:
    # The package comes first, as a system's toolkit may be older than the binary.
    for folder in sys.path:
        if Path(folder).is_absolute():
            packaged = Path(folder, "nvidia").glob("*/bin/nvdisasm")
            yield from sorted(map(str, packaged), reverse=True)
    with suppress(Exception):  # Older versions lack this, and errors differ by version.
        from cuda.pathfinder import find_nvidia_binary_utility

        if found := find_nvidia_binary_utility("nvdisasm"):
            yield str(found)
    yield "nvdisasm"
    if triton := getattr(sys.modules.get("triton"), "__file__", None):
        yield str(Path(triton).parent / "backends/nvidia/bin/nvdisasm")


def _failure(reason: str) -> ProfilerError:
    return ProfilerError(
        f"Some machine instructions are not shown: nvdisasm failed ({reason}). {_INSTALL}"
    )
