// Finds the Python stack at the moment of a launch. No Python code is traced or changed, so it
// costs nothing between launches.
#pragma once

#include "core/boundary.h"

namespace gp::sites {

// The `site` of a call that the calling thread is making.
gp_stack current(bool prefetched = false) noexcept;

// Starts to bring the stack into the cache. A caller with other work to do first then waits less.
void prefetch() noexcept;

// What a framework says that this thread is working for. It is a marker beneath each stack.
struct Cause {
  gp_marker marker;
  gp_text text;
  uint64_t object;
};

void push_cause(Cause cause);
void pop_cause();

// The stack with no causes.
gp_stack python_only();

}  // namespace gp::sites
