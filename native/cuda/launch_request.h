// What a kernel launch asks for, read from the arguments of its call.
#pragma once

#include <cupti.h>

#include <optional>

#include "core/boundary.h"

namespace gp::cuda {

// What the driver says of a function, as a kernel's record would. Each may be GP_UNKNOWN.
struct Resources {
  int registers, static_shared_bytes, local_bytes, carveout;

  static Resources of(CUfunction function, int device);
};

// Null for the launch functions from before CUDA 4.
CUfunction function_of(CUpti_CallbackId id, const CUpti_CallbackData& call);

struct LaunchRequest {
  gp_kernel kernel;  // With no times, and only dynamic shared memory.
  CUfunction function;
  CUstream stream;
  bool per_thread_stream;

  // Nothing for the launch functions from before CUDA 4, which take no shape.
  static std::optional<LaunchRequest> of(CUpti_CallbackId id, const CUpti_CallbackData& call);

  // The record that the trace would have had, but for its times.
  gp_kernel record(CUcontext context) const;
};

}  // namespace gp::cuda
