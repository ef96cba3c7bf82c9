// Intel GPUs, through PTI and the Level Zero loader's tracing layer.
//
// Keys: "pti", the path of the copy to use; "rival", the name of another user of PTI that is
// running or about to, or ""; and "imported", which has a running session look for the runtime.
// Questions: "loaded", whether the process has such a runtime; "pti", the path of the copy that
// would be used; "open", which loads it; and "usable", which starts PTI and fails with the reason
// if it cannot trace.
#include "core/backend.h"

#include "core/json.h"
#include "core/lifetimes.h"
#include "core/records.h"
#include "level_zero/calls.h"
#include "level_zero/devices.h"
#include "level_zero/launches.h"
#include "level_zero/libraries.h"
#include "level_zero/queues.h"
#include "level_zero/views.h"

namespace gp::level_zero {
namespace {

bool has_gpu_in_use() {
  if (!runtime_loaded()) return false;
  try {
    require_gpu();
    return true;
  } catch (const std::runtime_error&) {
    return false;  // SYCL runs on other devices too, so this is no fault.
  }
}

class LevelZeroBackend : public Backend {
 public:
  void set(const std::string& key, const std::string& value) override {
    if (key == "pti") return prefer_pti(value);
    if (key == "rival") return make_way_for(value);
    if (key != "imported") throw std::runtime_error("Level Zero has no key " + key + '.');
    if (state_ != kAwaitingRuntime) return;
    try {
      attach();
    } catch (const std::runtime_error& error) {
      absence_ = error.what();
      state_ = kAbsent;
      note(absence_);
    }
  }

  std::string ask(const std::string& question) override {
    if (question == "devices") return devices_json();
    if (question == "calls") return json::strings(calls::names());
    if (question == "loaded") return runtime_loaded() ? "true" : "false";
    if (question == "pti") return json::string(pti_path());
    if (question == "open") return json::string(pti_library().path());
    if (question != "usable") throw std::runtime_error("Level Zero has no answer to " + question);
    require_gpu();
    refuse_if_forked();
    require_usable_pti();
    return "true";
  }

  void attach() override {
    if (!has_gpu_in_use()) {
      state_ = kAwaitingRuntime;
      return;
    }
    try {
      start();
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(std::string("The Intel GPU was not traced. ") + error.what());
    }
  }

  void detach() override {
    if (state_.exchange(kDetached) == kTracing) stop();
  }

  // PTI stays on through a pause: turned off, it would lose the work that is still queued.
  void serve(const Demand& demand) override {
    calls::set_recording(demand.traces());
    if (state_ == kAbsent) note(absence_);
  }

  void drain() override {
    if (state_ == kAwaitingRuntime && has_gpu_in_use()) {
      note(
          "Level Zero was loaded during the session, unnoticed, so the Intel GPU was not traced. "
          "Run the cell again, or pass --backend level_zero.");
    }
    collect(true);
  }

  void poll() override { collect(false); }

 private:
  enum State { kDetached, kAwaitingRuntime, kTracing, kAbsent };

  void start() {
    refuse_if_forked();
    require_usable_pti();
    if (!rival_.empty() || views_are_on()) {
      throw std::runtime_error((rival_.empty() ? "Another profiler" : rival_) +
                               " is running, and PTI serves one at a time. Stop it, and run the " +
                               "cell again.");
    }
    per_process<Launches>().reset();
    // A launch that overlapped the last stop may have added a queue, which may be gone by now.
    per_process<Queues>().clear();
    try {
      views::enable();
      // Before any queue is learnt of, so that none is destroyed unseen.
      calls::set_enabled(true);
      GP_PTI(ptiCallbackSubscribe, &subscriber_, calls::on_append, nullptr);
      GP_PTI(ptiCallbackEnableDomain, subscriber_, pti::kDomainAppended, 1, 0);
    } catch (const std::runtime_error&) {
      stop();
      throw;
    }
    state_ = kTracing;
  }

  // PTI takes a subscriber only while some view is on.
  static bool views_are_on() {
    Handle probe = nullptr;
    if (GP_TRY_PTI(ptiCallbackSubscribe, &probe, calls::on_append, nullptr) != 0) return false;
    GP_PTI(ptiCallbackUnsubscribe, probe);
    return true;
  }

  void stop() {
    std::unique_lock no_collection(collecting_);
    auto& queues = per_process<Queues>();
    // PTI would keep the events of unfinished commands, and use them after they are destroyed.
    queues.synchronize(true);
    if (Handle subscriber = std::exchange(subscriber_, nullptr)) {
      guarded([&] { GP_PTI(ptiCallbackUnsubscribe, subscriber); });
    }
    views::disable();
    guarded([] { calls::set_enabled(false); });
    // This also takes our buffers back, which would otherwise go to PTI's next user.
    guarded(views::flush);
    queues.clear();
    per_process<Launches>().reset();
  }

  void collect(bool block) {
    std::shared_lock collecting(collecting_);
    if (state_ != kTracing) return;
    per_process<Queues>().synchronize(block);
    views::flush();
  }

  void make_way_for(const std::string& rival) {
    rival_ = rival;
    if (rival.empty() || state_ != kTracing) return;
    absence_ = "The Intel GPU was traced only until " + rival +
               " started, as PTI serves one profiler at a time. Use them in separate cells.";
    state_ = kAbsent;
    calls::set_recording(false);
    stop();
    note(absence_);
  }

  std::atomic<State> state_{kDetached};
  std::shared_mutex collecting_;
  std::string rival_, absence_;
  Handle subscriber_ = nullptr;
};

}  // namespace

Backend& backend() { return per_process<LevelZeroBackend>(); }

}  // namespace gp::level_zero
