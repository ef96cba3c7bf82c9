// Device-wide activity over time, from CUPTI's PM sampling. It needs no replay.
#pragma once

#include <cupti_pmsampling.h>

#include <memory>

#include "core/boundary.h"
#include "cuda/counter_host.h"

namespace gp::cuda {

class PmSampler {
 public:
  PmSampler(int device, int64_t interval_ns);  // Starts sampling.
  ~PmSampler();

  // Emits the samples taken so far.
  void collect();

 private:
  struct Disable {
    void operator()(CUpti_PmSampling_Object* sampler) const;
  };
  void clear_data();

  const int device_;
  const std::string chip_;  // Asking for it starts CUPTI's profiling, so it comes before the host.
  CounterHost host_;
  std::vector<gp_text> names_;
  std::vector<uint8_t> data_;
  std::unique_ptr<CUpti_PmSampling_Object, Disable> sampler_;
  bool first_ = true;
};

}  // namespace gp::cuda
