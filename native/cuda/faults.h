// The errors of kernels, which every later call in their context returns.
#pragma once

#include <cuda.h>

#include <cstdint>

namespace gp::cuda {

// Records the first in each session. The runtime's codes for these are the driver's.
void note_if_fault(CUresult result, int64_t time_ns);

}  // namespace gp::cuda
