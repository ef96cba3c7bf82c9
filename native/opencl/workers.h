// Finds the threads on which a CPU device runs its kernels.
#pragma once

#include <sys/types.h>
#include <time.h>

#include <vector>

#include "core/host.h"
#include "opencl/driver.h"

namespace gp::opencl {

struct Workers {
  std::vector<pid_t> threads;  // Sorted, and never including the caller.
  size_t compute_units = 0;

  bool complete() const { return !threads.empty() && threads.size() >= compute_units; }
};

// Those of the whole device, if this one was split from it. Until an answer has been complete, this
// waits up to a few seconds for the workers to be free. Throws if the runtime cannot be asked.
Workers find_workers(const Driver& driver, cl_device_id device);

}  // namespace gp::opencl
