// Level Zero's GPUs, numbered in the loader's order. A tile counts as the GPU that holds it.
#pragma once

#include <string>

#include "level_zero/vendor.h"

namespace gp::level_zero {

// Starts Level Zero, and throws unless it has a GPU. The rest do the same.
void require_gpu();
std::string devices_json();

// GP_UNKNOWN for a device that is not listed.
int16_t device_with_handle(Handle handle);
int16_t device_with_uuid(const uint8_t* uuid);

}  // namespace gp::level_zero
