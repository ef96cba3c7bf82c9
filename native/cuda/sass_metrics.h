// What each memory instruction of one launch asks for, and the least that it could have. CUPTI
// counts this by patching the kernel, which it cannot do beside a trace or a replay.
#pragma once

#include <cuda.h>

#include <map>
#include <string>

#include "core/boundary.h"
#include "core/counter_plan.h"

namespace gp::cuda {

class SassMetrics {
 public:
  static bool are_wanted(const CounterPlan& plan);

  // The next kernel that this context launches is patched.
  SassMetrics(const CounterPlan& plan, CUcontext context, int device);
  ~SassMetrics();
  SassMetrics(const SassMetrics&) = delete;

  // Once it has finished, emits its totals as counters and each instruction's as samples. It emits
  // nothing if all are zero, as CUPTI can give that for a kernel that it has patched before.
  bool emit_for(const gp_kernel& kernel);

 private:
  const CUcontext context_;
  std::map<uint64_t, gp_text> names_;
};

}  // namespace gp::cuda
