#include "cuda/standstill.h"

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <map>

#include "core/host.h"
#include "core/waiting.h"
#include "python/thread_probe.h"

namespace gp::cuda {
namespace {

// The handler takes microseconds, so a thread that has run for this long has left it.
constexpr int64_t kRunNs = 300'000;
// Bounded, because CUPTI may wait for a kernel that waits for a stopped thread's next launch.
constexpr std::chrono::seconds kLongestStop(2), kLongestWait(1);

// Any of them may be in its first call, and so be unknown to us.
std::vector<int32_t> other_threads() {
  std::vector<int32_t> threads;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/task", error), end; entry != end;
       entry.increment(error)) {
    const int32_t thread = std::atoi(entry->path().filename().c_str());
    if (thread != thread_id()) threads.push_back(thread);
  }
  return threads;
}

// Until each has either blocked or had a core for a while. They are listed each time, as one may
// start another.
template <class List>
void let_run(List threads) {
  std::map<int32_t, int64_t> first_ns;
  auto have_run = [&] {
    bool all = true;
    for (int32_t thread : threads()) {
      const int64_t ns = clock_ns(cpu_clock_of(thread));
      const bool has_run = ns - first_ns.emplace(thread, ns).first->second > kRunNs;
      all = all && (has_run || ThreadProbe(thread, false).state() != GP_RUNNING);
    }
    return all;
  };
  // Twice, as one that was asked early may have been woken by one that was asked late.
  wait_until([&] { return have_run() && have_run(); },
             std::chrono::nanoseconds(kLongestWait).count());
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

Standstill::Scope::Scope(Standstill& standstill) : standstill_(standstill) {
  standstill.keeper_ = thread_id();
  let_run(other_threads);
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
  let_run([&] { return stopped; });
}

}  // namespace gp::cuda
