#include "cuda/launch_request.h"

#include "core/backend.h"
#include "core/text.h"
#include "cuda/libraries.h"
#include "cuda/shape.h"

namespace gp::cuda {
namespace {

template <class Shape>
LaunchRequest request_for(const Shape& shape, CUfunction function, const CUpti_CallbackData& call) {
  gp_kernel kernel = kernel_shaped({shape.gridDimX, shape.gridDimY, shape.gridDimZ},
                                   {shape.blockDimX, shape.blockDimY, shape.blockDimZ});
  uint32_t device = 0;
  GP_CUPTI(cuptiGetDeviceId, call.context, &device);
  kernel.device = static_cast<int16_t>(device);
  kernel.name = intern(demangle(call.symbolName ? call.symbolName : ""));
  kernel.correlation = correlation_base("cuda") + call.correlationId;
  kernel.shared_bytes = static_cast<int32_t>(shape.sharedMemBytes);
  return {kernel, function, shape.hStream, contains(call.functionName, "_ptsz")};
}

}  // namespace

std::optional<LaunchRequest> LaunchRequest::of(CUpti_CallbackId id,
                                               const CUpti_CallbackData& call) {
  switch (id) {
    // The arguments of these four begin alike.
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz: {
      auto* given = static_cast<const cuLaunchCooperativeKernel_params*>(call.functionParams);
      return request_for(*given, given->f, call);
    }
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx:
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz: {
      auto* given = static_cast<const cuLaunchKernelEx_params*>(call.functionParams);
      if (!given->config) return std::nullopt;
      return request_for(*given->config, given->f, call);
    }
    default:
      return std::nullopt;
  }
}

gp_kernel LaunchRequest::record(CUcontext context) const {
  // The handle is a CUfunction or a CUkernel, and nothing says which.
  auto attribute = [&](CUfunction_attribute which) {
    int value = GP_UNKNOWN;
    if (GP_TRY_CU(cuFuncGetAttribute, &value, which, function) != CUDA_SUCCESS) {
      auto handle = reinterpret_cast<CUkernel>(function);
      GP_TRY_CU(cuKernelGetAttribute, &value, which, handle, kernel.device);
    }
    return value;
  };
  constexpr int kFewestRegisters = 16;
  gp_kernel whole = kernel;
  int registers = attribute(CU_FUNC_ATTRIBUTE_NUM_REGS);
  int static_bytes = attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  whole.registers =
      static_cast<int16_t>(registers < 0 ? GP_UNKNOWN : std::max(registers, kFewestRegisters));
  whole.shared_bytes = static_bytes < 0 ? GP_UNKNOWN : kernel.shared_bytes + static_bytes;
  whole.local_bytes = attribute(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
  whole.carveout =
      static_cast<int8_t>(attribute(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT));
  uint32_t stream_id = 0;
  GP_TRY_CUPTI(cuptiGetStreamIdEx, context, stream, per_thread_stream, &stream_id);
  whole.stream = static_cast<int32_t>(stream_id);
  return whole;
}

}  // namespace gp::cuda
