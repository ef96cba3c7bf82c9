#include "cuda/unrecorded.h"

#include "core/records.h"
#include "core/text.h"

namespace gp::cuda::unrecorded {
namespace {

bool uses_unified_memory(std::string_view function) {
  return function == "cuMemAllocManaged" ||
         (starts_with(function, "cuMem") && contains(function, "Prefetch"));
}

bool makes_condition(std::string_view function) {
  return function == "cuGraphConditionalHandleCreate";
}

uint64_t instantiation_flags(CUpti_CallbackId id, const void* arguments) {
  switch (id) {
    case CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithFlags:
      return static_cast<const cuGraphInstantiateWithFlags_params*>(arguments)->flags;
    case CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithParams:
    case CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithParams_ptsz:
      return static_cast<const cuGraphInstantiateWithParams_params*>(arguments)
          ->instantiateParams->flags;
    default:
      return 0;
  }
}

bool links_device_runtime(CUpti_CallbackId id, const void* arguments) {
  return id == CUPTI_DRIVER_TRACE_CBID_cuLinkAddFile_v2 &&
         contains(static_cast<const cuLinkAddFile_v2_params*>(arguments)->path, "cudadevrt");
}

}  // namespace

bool may_prepare(std::string_view function) {
  return uses_unified_memory(function) || makes_condition(function) ||
         starts_with(function, "cuGraphInstantiateWith") || function == "cuLinkAddFile";
}

void note_if_prepared(std::string_view function, CUpti_CallbackId id,
                      const CUpti_CallbackData& call) {
  if (uses_unified_memory(function)) {
    note(
        "The code uses unified memory, whose prefetches and migrations are not recorded. A "
        "prefetch shows as idle time, and a kernel's time includes its waits for pages.");
  } else if (makes_condition(function)) {
    note(
        "A CUDA graph was given a conditional node. The repeats of a WHILE node's body are not "
        "recorded, so its kernels may be undercounted, and their time may show as idle.");
  } else if (instantiation_flags(id, call.functionParams) &
             CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) {
    note(
        "A CUDA graph was made ready for a kernel to launch. Its work is not recorded when it is "
        "launched that way.");
  } else if (links_device_runtime(id, call.functionParams)) {
    note(
        "Code was linked with CUDA's device runtime. If its kernels launch others, those are not "
        "recorded.");
  }
}

}  // namespace gp::cuda::unrecorded
