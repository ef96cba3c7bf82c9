// The counters that a GPU offers, and their division into sets that it can collect at once.
#pragma once

#include "core/boundary.h"
#include "rocm/devices.h"

namespace gp::rocm {

using Passes = std::vector<rocprofiler_counter_config_id_t>;

// Each as its name and description.
std::string counters_json(const Gpu& gpu);
// Leaves out, with a note, what this GPU cannot collect. Needs the runtime to have started.
Passes plan_passes(const Gpu& gpu, const std::vector<std::string>& names);
gp_text counter_name(rocprofiler_counter_id_t counter);

}  // namespace gp::rocm
