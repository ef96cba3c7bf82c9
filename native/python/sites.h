// Finds the Python stack at the moment of a launch. No Python code is traced or changed, so it
// costs nothing between launches.
#pragma once

#include "core/boundary.h"

namespace gp::sites {

// The `site` of a call that the calling thread is making.
gp_stack current() noexcept;

}  // namespace gp::sites
