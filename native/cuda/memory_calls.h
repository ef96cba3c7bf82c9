// The driver's functions that allocate and free device memory. The runtime's go through these.
#pragma once

#include <cupti.h>

#include "core/boundary.h"

namespace gp::cuda::memory_calls {

bool includes(CUpti_CallbackDomain domain, CUpti_CallbackId id);

// At the exit of one that succeeded.
void record(CUpti_CallbackId id, const CUpti_CallbackData& call, gp_stack site);

}  // namespace gp::cuda::memory_calls
