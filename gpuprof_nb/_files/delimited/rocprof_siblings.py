"""What rocprofv3 writes in other files of the same run: its devices, and its kernels' names."""

import re

import numpy as np

from gpuprof_nb._model import Array, Device, ProfilerError
from ..amd_terms import amd_device, kernel_names
from ..imported import small_ids
from ..input import Input
from .parsing.header import Layout
from .parsing.sheet import Sheet, read_sheet

_AGENTS = Layout(("nodeid", "logicalnodeid", "agenttype", "name"))
_DISPATCHES = Layout(("kernelname", "dispatchid"))
_FILE_NAME = re.compile(
    r"(.*?)(?:kernel_trace|counter_collection|memory_copy_trace|pc_sampling_\w+)(\.csv(?:\.gz)?)"
)


def devices_of(sheet: Sheet, column: str, indices: Array) -> list[Device]:
    """`column` names agents, and so shows how this run numbers them."""
    known: dict[int, Device] = {}
    try:
        if len(sheet) and (agents := _sibling(sheet, "agent_info", _AGENTS)):
            known = _gpus(agents, sheet.text(column).values[0])
    except (ProfilerError, OSError) as error:
        sheet.notes.append(f"The devices are not named. {error}")
    return [known.get(n) or amd_device(n) for n in np.unique(small_ids(indices)).tolist()]


def names_by_dispatch(sheet: Sheet) -> dict[int, str]:
    try:
        if trace := _sibling(sheet, "kernel_trace", _DISPATCHES):
            names = kernel_names(trace.text("kernelname"))
            dispatches = trace.integers("dispatchid").tolist()
            return dict(zip(dispatches, names.values[names.codes], strict=True))
    except (ProfilerError, OSError) as error:
        sheet.notes.append(f"The kernels are not named. {error}")
    return {}


def _sibling(sheet: Sheet, kind: str, layout: Layout) -> Sheet | None:
    if match := _FILE_NAME.fullmatch(sheet.source.path.name):
        path = sheet.source.path.with_name(match[1] + kind + match[2])
        if path.is_file():
            return read_sheet(Input(path), [layout])
    return None


def _gpus(agents: Sheet, example: str) -> dict[int, Device]:
    gpus = agents.take(agents.text("agenttype").equals("GPU"))
    if example.startswith(("GPU", "CPU")):
        indices = np.arange(len(gpus))
    else:
        indices = small_ids(gpus.integers("logicalnodeid" if "Agent" in example else "nodeid"))
    products, names = (text.values[text.codes] for text in map(gpus.text, ("productname", "name")))
    units = small_ids(gpus.integers("cucount")).tolist()
    return {
        row[0]: amd_device(*row)
        for row in zip(indices.tolist(), products, names, units, strict=True)
    }
