#include "cuda/standstill.h"

#include <chrono>

#include "core/host.h"
#include "core/waiting.h"
#include "python/thread_probe.h"

namespace gp::cuda {
namespace {

// The handler takes microseconds, so a thread that has run for this long has left it.
constexpr int64_t kRunNs = 300'000;
// Bounded, because CUPTI may wait for a kernel that waits for a stopped thread's next launch.
constexpr std::chrono::seconds kLongestStop(2), kLongestWait(1);

// Until each has either blocked or had a core for a while.
void let_run(const std::vector<int32_t>& threads) {
  std::vector<int64_t> since_ns;
  for (int32_t thread : threads) since_ns.push_back(clock_ns(cpu_clock_of(thread)));
  // All are asked each time, as one that was blocked may have been waiting for another.
  auto have_run = [&] {
    for (size_t i = 0; i < threads.size(); ++i) {
      if (ThreadProbe(threads[i], false).state() == GP_RUNNING &&
          clock_ns(cpu_clock_of(threads[i])) - since_ns[i] <= kRunNs) {
        return false;
      }
    }
    return true;
  };
  wait_until(have_run, std::chrono::nanoseconds(kLongestWait).count());
}

}  // namespace

void Standstill::wait() {
  std::unique_lock lock(mutex_);
  if (!keeper_ || keeper_ == thread_id()) return;
  stopped_.push_back(thread_id());
  ++waiting_;
  changed_.wait_for(lock, kLongestStop, [&] { return !keeper_; });
  if (--waiting_ == 0) changed_.notify_all();
}

Standstill::Scope::Scope(Standstill& standstill, const std::vector<int32_t>& threads)
    : standstill_(standstill) {
  standstill.keeper_ = thread_id();
  let_run(threads);
}

// They must be out of the handler before the next subscription, or they would follow the old one.
Standstill::Scope::~Scope() {
  std::vector<int32_t> stopped;
  {
    std::unique_lock lock(standstill_.mutex_);
    standstill_.keeper_ = 0;
    standstill_.changed_.notify_all();
    standstill_.changed_.wait_for(lock, kLongestWait, [&] { return standstill_.waiting_ == 0; });
    stopped.swap(standstill_.stopped_);
  }
  let_run(stopped);
}

}  // namespace gp::cuda
