// Measures counters on chosen launches, by having CUPTI replay or patch each while all else waits.
#pragma once

#include <map>
#include <optional>

#include "core/backend.h"
#include "cuda/functions.h"
#include "cuda/launch_request.h"
#include "cuda/launches.h"
#include "cuda/range_profiler.h"
#include "cuda/sass_metrics.h"

namespace gp::cuda {

class Replay {
 public:
  explicit Replay(Launches& launches) : launches_(launches) {}

  // Waits for a replay that is under way.
  void serve(const Demand& demand);
  void forget(CUcontext context);

  // At the entry of a call that queues work. If true, `finish` must follow at its exit.
  bool begin(Part part, CUpti_CallbackId id, const CUpti_CallbackData& call) {
    return counting_.load(std::memory_order_relaxed) && begin_if_chosen(part, id, call);
  }
  void finish(bool launched);

 private:
  // Holds the lock from a call's entry to its exit.
  struct Run {
    std::unique_lock<std::mutex> lock;
    RangeProfiler* profiler;
    gp_kernel kernel;
    bool is_detailed = false;
    std::unique_ptr<SassMetrics> patch{};  // In place of the profiler.
  };

  // Hosts are slow to make, so they outlast the profiler, which is made anew to change between
  // them.
  struct Context {
    std::unique_ptr<CounterHost> plain, detailed;
    std::optional<RangeProfiler> profiler;
  };

  RangeProfiler& profiler_for(CUcontext context, int device, bool is_detailed);
  bool begin_if_chosen(Part part, CUpti_CallbackId id, const CUpti_CallbackData& call);
  void start(Run& run, const LaunchRequest& request, CUcontext context);
  void finish_replayed(Run& run, bool launched);
  void finish_patched(Run& run);
  void end_run();
  void tell(const std::string& sentence);

  Launches& launches_;
  std::atomic<bool> counting_{false};
  std::mutex mutex_;
  std::shared_ptr<CounterPlan> plan_;
  bool failed_ = false, details_failed_ = false;
  std::map<CUcontext, Context> contexts_;
  std::optional<Launches::Hold> hold_;
  std::optional<Run> run_;
  std::set<std::string> told_;
};

}  // namespace gp::cuda
