// The local memory of each kernel's threads. CUPTI's records give 0, so the driver is asked once
// for each function that is launched.
#pragma once

#include <cupti.h>

namespace gp::cuda::local_memory {

// At the exit of a launch that succeeded, by when its function is loaded.
void launched(CUpti_CallbackId id, const CUpti_CallbackData& call);

// A record has no handle of its function, so these stand for it. GP_UNKNOWN if no such function was
// seen to be launched, or if several were, with different sizes.
int32_t bytes_of(const char* symbol, int registers, int static_shared_bytes);

}  // namespace gp::cuda::local_memory
