// Kernels and copies, which come through one of the SDK's buffers.
#pragma once

#include "rocm/library.h"

namespace gp::rocm::work {

void configure(Context& context);
// Whether the SDK is running kernels one at a time, as it does while it can count.
void set_serialised(bool serialised);
void flush();

}  // namespace gp::rocm::work
