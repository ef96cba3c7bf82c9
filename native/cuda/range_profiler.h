// CUPTI's range profiler on one context, set to replay one kernel at a time.
#pragma once

#include <cuda.h>
#include <cupti_range_profiler.h>

#include <memory>

#include "cuda/counter_host.h"

namespace gp::cuda {

// Throws if the device cannot collect one of the names.
std::unique_ptr<CounterHost> host_for(CUcontext context, int device,
                                      std::vector<std::string> names);

// A context has one at a time.
class RangeProfiler {
 public:
  RangeProfiler(CUcontext context, CounterHost& host);

  bool uses(const CounterHost& host) const { return &host == &host_; }
  const std::vector<std::string>& names() const { return host_.names(); }
  size_t passes() { return host_.passes(); }

  // Around one launch. CUPTI restores the device's memory between passes.
  void start();
  // A value for each name, or none if CUPTI saw no kernel or more than one.
  std::vector<double> stop();

 private:
  struct Disable {
    void operator()(CUpti_RangeProfiler_Object* profiler) const;
  };

  CounterHost& host_;
  std::vector<uint8_t> data_;
  std::unique_ptr<CUpti_RangeProfiler_Object, Disable> profiler_;
};

}  // namespace gp::cuda
