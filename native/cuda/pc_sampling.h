// Keeps a PC sampler on each context that is launched into, while any session wants one.
#pragma once

#include <optional>

#include "core/backend.h"
#include "cuda/launches.h"
#include "cuda/pc_sampler.h"

namespace gp::cuda {

class PcSampling {
 public:
  explicit PcSampling(Launches& launches) : launches_(launches) {}

  void serve(const Demand& demand);
  // Emits the samples taken so far.
  void collect();
  // The same from inside a driver call, which launches in flight may be waiting for.
  void collect_before_unload();
  void forget(CUcontext context);
  bool has_samplers();

  // Before each launch.
  void include(CUcontext context) {
    if (running_.load(std::memory_order_relaxed) && context != latest_) add(context);
  }

 private:
  void add(CUcontext context);
  void run_samplers();
  std::unique_ptr<Launches::Hold> hold_launches();

  Launches& launches_;
  std::atomic<bool> running_{false};
  std::atomic<CUcontext> latest_{nullptr};
  std::mutex mutex_;
  int64_t cycles_ = 0;
  std::map<CUcontext, std::optional<PcSampler>> samplers_;  // Empty where sampling failed.
};

}  // namespace gp::cuda
