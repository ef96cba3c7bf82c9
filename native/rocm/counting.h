// Dispatch counters. Those that need several passes are spread over a kernel's repeated launches.
// The SDK's own replay does not restore all kinds of memory, so it could change the results.
#pragma once

#include "core/backend.h"
#include "rocm/library.h"

namespace gp::rocm::counting {

void configure(Context& context);
void serve(const Demand& demand);

}  // namespace gp::rocm::counting
