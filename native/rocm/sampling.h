// PC sampling. The SDK takes one method and interval for the life of the process.
#pragma once

#include "rocm/devices.h"
#include "rocm/library.h"

namespace gp::rocm::sampling {

// An object with "methods", the best first, and "obstacle", which says why there are none.
std::string methods_json(const Gpu& gpu);

// `interval` is "" for the default, a number of cycles, or a number followed by "us".
void configure(Context& context, const std::string& interval);
// An object with the "unit" and "interval" in use on this GPU, or else an "obstacle".
std::string setting_json(const Gpu& gpu);
void flush();

}  // namespace gp::rocm::sampling
