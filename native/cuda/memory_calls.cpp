#include "cuda/memory_calls.h"

#include <algorithm>

#include "core/allocations.h"
#include "cuda/libraries.h"

namespace gp::cuda::memory_calls {
namespace {

// The arguments of each list's functions begin alike.
constexpr CUpti_CallbackId kAllocating[] = {
    CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2,
    CUPTI_DRIVER_TRACE_CBID_cuMemAllocManaged,
    CUPTI_DRIVER_TRACE_CBID_cuMemAllocAsync,
    CUPTI_DRIVER_TRACE_CBID_cuMemAllocAsync_ptsz,
    CUPTI_DRIVER_TRACE_CBID_cuMemAllocFromPoolAsync,
    CUPTI_DRIVER_TRACE_CBID_cuMemAllocFromPoolAsync_ptsz,
};
constexpr CUpti_CallbackId kFreeing[] = {
    CUPTI_DRIVER_TRACE_CBID_cuMemFree_v2,
    CUPTI_DRIVER_TRACE_CBID_cuMemFreeAsync,
    CUPTI_DRIVER_TRACE_CBID_cuMemFreeAsync_ptsz,
};
constexpr CUpti_CallbackId kPitched = CUPTI_DRIVER_TRACE_CBID_cuMemAllocPitch_v2;

template <class List>
bool has(const List& list, CUpti_CallbackId id) {
  return std::find(std::begin(list), std::end(list), id) != std::end(list);
}

}  // namespace

bool includes(CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  return domain == CUPTI_CB_DOMAIN_DRIVER_API &&
         (id == kPitched || has(kAllocating, id) || has(kFreeing, id));
}

void record(CUpti_CallbackId id, const CUpti_CallbackData& call, gp_stack site) {
  allocations::Block block{GP_BY_CUDA};
  if (has(kFreeing, id)) {
    block.address = static_cast<const cuMemFree_v2_params*>(call.functionParams)->dptr;
    return allocations::freed(block);
  }
  if (id == kPitched) {
    const auto& given = *static_cast<const cuMemAllocPitch_v2_params*>(call.functionParams);
    block.address = *given.dptr, block.bytes = *given.pPitch * given.Height;
  } else {
    const auto& given = *static_cast<const cuMemAlloc_v2_params*>(call.functionParams);
    block.address = *given.dptr, block.bytes = given.bytesize;
  }
  uint32_t device = 0;
  if (call.context) GP_TRY_CUPTI(cuptiGetDeviceId, call.context, &device);
  block.device = static_cast<int>(device);
  if (block.bytes) allocations::allocated(block, site);
}

}  // namespace gp::cuda::memory_calls
