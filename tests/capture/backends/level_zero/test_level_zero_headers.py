"""The collector's declarations, against Intel's headers, which no wheel has."""

import os
import re
import subprocess

import pytest
from paths import NATIVE

VENDOR = NATIVE / "level_zero/vendor.h"
STRUCTS = {
    "pti::Record": "pti_view_record_base",
    "pti::Kernel": "pti_view_record_kernel",
    "pti::Copy": "pti_view_record_memory_copy",
    "pti::PeerCopy": "pti_view_record_memory_copy_p2p",
    "pti::Fill": "pti_view_record_memory_fill",
    "pti::Operation": "pti_gpu_op_details",
    "pti::Appended": "pti_callback_gpu_op_data",
    "ze::DeviceProperties": "ze_device_properties_t",
    "ze::TracerDescription": "zel_tracer_desc_t",
}
CONSTANTS = """
    pti::kErrorNotImplemented PTI_ERROR_NOT_IMPLEMENTED
    pti::kViewKernel PTI_VIEW_DEVICE_GPU_KERNEL
    pti::kViewCopy PTI_VIEW_DEVICE_GPU_MEM_COPY
    pti::kViewFill PTI_VIEW_DEVICE_GPU_MEM_FILL
    pti::kViewPeerCopy PTI_VIEW_DEVICE_GPU_MEM_COPY_P2P
    pti::kDomainAppended PTI_CB_DOMAIN_DRIVER_GPU_OPERATION_APPENDED
    pti::kPhaseEnter PTI_CB_PHASE_API_ENTER
    pti::kListImmediate PTI_BACKEND_COMMAND_LIST_TYPE_IMMEDIATE
    pti::kOperationKernel PTI_GPU_OPERATION_KIND_KERNEL
    pti::kOperationMemory PTI_GPU_OPERATION_KIND_MEMORY
    pti::kMemoryUser PTI_VIEW_MEMORY_TYPE_MEMORY
    pti::kMemoryHost PTI_VIEW_MEMORY_TYPE_HOST
    pti::kMemoryDevice PTI_VIEW_MEMORY_TYPE_DEVICE
    pti::kMemoryShared PTI_VIEW_MEMORY_TYPE_SHARED
    ze::kNotReady ZE_RESULT_NOT_READY
    ze::kInitGpuOnly ZE_INIT_FLAG_GPU_ONLY
    ze::kDeviceGpu ZE_DEVICE_TYPE_GPU
    ze::kPrologue ZEL_REGISTER_PROLOGUE
    ze::kEpilogue ZEL_REGISTER_EPILOGUE
    ze::kTypeDeviceProperties ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES
    ze::kTypeTracerDescription ZEL_STRUCTURE_TYPE_TRACER_DESC
"""


def test_our_declarations_match_intels_headers(tmp_path):
    if not (folders := os.environ.get("GPUPROF_INTEL_HEADERS")):
        pytest.skip("needs the include folders of PTI and Level Zero in GPUPROF_INTEL_HEADERS")
    (tmp_path / "pti").mkdir()
    for generated in ("export", "version"):  # By PTI's build, so its source lacks them.
        (tmp_path / f"pti/pti_{generated}.h").write_text("#define PTI_EXPORT")
    checks = [f"{ours} == {theirs}" for ours, theirs in re.findall(r"(\S+) (\S+)", CONSTANTS)]
    for ours, theirs in STRUCTS.items():
        body = VENDOR.read_text().split(f"struct {ours.split('::')[1]} {{")[1].split("};")[0]
        checks.append(f"sizeof({ours}) {'<=' if 'record' in theirs else '=='} sizeof({theirs})")
        for member in re.findall(r"(\w+)(?:\[\d+\])?[,;]", body):
            checks.append(f"offsetof({ours}, {member}) == offsetof({theirs}, {member})")
            checks.append(f"sizeof({ours}::{member}) == sizeof({theirs}::{member})")
    headers = [VENDOR, "pti/pti_view.h", "pti/pti_callback.h", "layers/zel_tracing_register_cb.h"]
    source = "".join(f'#include "{header}"\n' for header in [*headers, "layers/zel_tracing_api.h"])
    source += "using namespace gp::level_zero;\n"
    source += "".join(f"static_assert({check});\n" for check in checks)
    includes = [f"-I{folder}" for folder in (*folders.split(":"), tmp_path)]
    command = ["c++", "-std=c++17", "-fsyntax-only", "-xc++", "-", *includes]
    assert subprocess.run(command, input=source.encode(), check=False).returncode == 0
