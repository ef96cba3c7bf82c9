// What the launching threads are doing, as far as a flush needs to know.
#pragma once

#include <cuda.h>

#include <atomic>
#include <mutex>
#include <set>

namespace gp::cuda {

class Launches {
 public:
  // Around each call that may queue work. The thread that has the hold does not wait for it.
  void enter(CUcontext context, bool has_hold);
  void leave();
  // The exit of a call is ignored if tracing was turned off meanwhile.
  void forget_calls_in_flight() { ++round_; }

  void count_capture(int change);
  bool capturing() const { return captures_.load(std::memory_order_relaxed) > 0; }

  void count_graph();
  // Whether a graph may be running, or be launched at any moment by a thread other than this one.
  bool may_run_graphs() const;
  bool has_graphs_off_the_main_thread() const { return has_threads_graph_; }

  void forget(CUcontext context);
  void reset();

  // Waits for the work in every context that was launched into.
  void synchronize();

  static constexpr int kBriefly = 1, kAsLongAsItTakes = 1 << 16;

  // Holds new launches back. CUPTI returns a buffer only once all its records are
  // finished, which never happens while another thread keeps launching.
  class Hold {
   public:
    explicit Hold(Launches& launches, int kind = kBriefly, int64_t seconds_for_calls = 1);
    ~Hold() { launches_.holds_ -= kind_; }
    Hold(const Hold&) = delete;

   private:
    Launches& launches_;
    const int kind_;
  };

 private:
  static constexpr int32_t kSeveralThreads = -1;

  bool any_in_flight() const;

  std::mutex mutex_;
  std::set<CUcontext> contexts_;
  std::atomic<uint64_t> version_{1}, round_{1};
  // Since the last wait for the device began, and since the process did.
  std::atomic<bool> has_later_graph_{false}, has_any_graph_{false}, has_threads_graph_{false};
  std::atomic<int32_t> graph_thread_{0};
  std::atomic<int> holds_{0}, captures_{0};
};

}  // namespace gp::cuda
