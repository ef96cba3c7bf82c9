#include "cuda/launches.h"

#include <sys/prctl.h>

#include <algorithm>

#include "core/host.h"
#include "core/hot.h"
#include "core/lifetimes.h"
#include "core/records.h"
#include "core/text.h"
#include "core/waiting.h"
#include "cuda/faults.h"
#include "cuda/libraries.h"

namespace gp::cuda {
namespace {

// Each wait here is bounded, as a running kernel may be waiting for the launch that is held back.
constexpr int64_t kSecondNs = 1'000'000'000;

// PyTorch names these threads, which launch only while the caller of backward() waits for them.
bool is_autograd_thread() {
  char name[16] = "";
  prctl(PR_GET_NAME, name);
  return starts_with(name, "pt_autograd");
}

struct Caller;
struct Callers {
  std::mutex mutex;
  std::set<Caller*> all;
};

// Each thread has its own flag, so launching threads share no cache line that is written.
struct Caller {
  std::atomic<uint64_t> in_round{0};  // 0 outside a call.
  std::pair<CUcontext, uint64_t> last_context;
  const bool is_autograds = is_autograd_thread();
  Callers& callers = per_process<Callers>();

  Caller() {
    Lock lock(callers.mutex);
    callers.all.insert(this);
  }

  ~Caller() {
    Lock lock(callers.mutex);
    callers.all.erase(this);
  }
};

}  // namespace

GP_HOT void Launches::leave() { per_thread<Caller>().in_round.store(0, std::memory_order_release); }

bool Launches::any_in_flight() const {
  auto& callers = per_process<Callers>();
  Lock lock(callers.mutex);
  return std::any_of(callers.all.begin(), callers.all.end(),
                     [&](const Caller* caller) { return caller->in_round == round_; });
}

GP_HOT void Launches::enter(CUcontext context, bool has_hold) {
  Caller& caller = per_thread<Caller>();
  caller.in_round = round_.load(std::memory_order_relaxed);
  if (holds_ > 0 && !has_hold) {
    const int64_t deadline = now() + (holds_ < kAsLongAsItTakes ? 1 : 60) * kSecondNs;
    do {
      caller.in_round = 0;
      wait_until([&] { return holds_ < kAsLongAsItTakes; }, 60 * kSecondNs);
      wait_until([&] { return holds_ == 0; }, kSecondNs);
      caller.in_round = round_.load();
    } while (holds_ > 0 && now() < deadline);
  }
  std::pair current(context, version_.load(std::memory_order_relaxed));
  if (!context || caller.last_context == current) return;
  Lock lock(mutex_);
  contexts_.insert(context);
  caller.last_context = current;
}

void Launches::count_graph() {
  has_later_graph_ = has_any_graph_ = true;
  if (per_thread<Caller>().is_autograds) return;
  int32_t known = 0;
  if (graph_thread_.compare_exchange_strong(known, thread_id())) {
    if (thread_id() != getpid()) has_threads_graph_ = true;
  } else if (known != thread_id()) {
    graph_thread_ = kSeveralThreads;
    has_threads_graph_ = true;
  }
}

bool Launches::may_run_graphs() const {
  if (has_later_graph_) return true;
  // The main thread runs the user's code, and is not held up by a stop from another.
  if (thread_id() != getpid() && graph_thread_ != thread_id()) return has_any_graph_;
  return graph_thread_ != 0 && graph_thread_ != thread_id();
}

void Launches::count_capture(int change) {
  Lock lock(mutex_);
  // A capture that began before we attached ends uncounted.
  captures_ = std::max(captures_ + change, 0);
}

void Launches::forget(CUcontext context) {
  Lock lock(mutex_);
  contexts_.erase(context);
  ++version_;
}

void Launches::reset() {
  Lock lock(mutex_);
  contexts_.clear();
  ++version_;
  captures_ = 0;
  has_later_graph_ = false;
  graph_thread_ = 0;
}

void Launches::synchronize() {
  if (capturing()) {
    return note(
        "A CUDA graph was being captured at the end. Waiting for the GPU would have spoilt the "
        "capture, so work that was still queued is missing.");
  }
  has_later_graph_ = false;
  for (CUcontext context : (Lock(mutex_), std::set(contexts_))) {
    try {
      CurrentContext current(context);
      const CUresult result = GP_TRY_CU(cuCtxSynchronize);
      note_if_fault(result, now());
      check(result, "cuCtxSynchronize");
    } catch (const std::runtime_error& error) {
      note(std::string("The GPU could not finish its work. ") + error.what());
    }
  }
}

Launches::Hold::Hold(Launches& launches, int kind, int64_t seconds_for_calls)
    : launches_(launches), kind_(kind) {
  launches.holds_ += kind;
  wait_until([&] { return !launches.any_in_flight(); }, seconds_for_calls * kSecondNs);
}

}  // namespace gp::cuda
