// Keeps other threads out of CUPTI's code while it is unsubscribed or finalized.
//
// Both free what CUPTI's handler of a call uses, and wait for no thread that is in it, such as one
// that has just lost its core. The exit callback of a call is the one safe place in there.
#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <vector>

namespace gp::cuda {

class Standstill {
 public:
  // For each exit callback.
  void observe() {
    if (keeper_.load(std::memory_order_relaxed)) wait();
  }

  // Begins once each other thread waits in `observe`, or is not in the handler.
  class Scope {
   public:
    explicit Scope(Standstill& standstill);
    ~Scope();
    Scope(const Scope&) = delete;

   private:
    Standstill& standstill_;
  };

 private:
  void wait();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<int32_t> keeper_{0};
  std::vector<int32_t> stopped_;
  int waiting_ = 0;
};

}  // namespace gp::cuda
