// Finds the Python stack at the moment of a launch. No Python code is traced or changed, so it
// costs nothing between launches.
#pragma once

#include "core/boundary.h"

namespace gp::sites {

// The `site` of a call that the calling thread is making.
gp_stack current(bool prefetched = false) noexcept;

// Starts to bring the stack into the cache. A caller with other work to do first then waits less.
void prefetch() noexcept;

}  // namespace gp::sites
