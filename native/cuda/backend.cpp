// CUDA, through CUPTI.
//
// Keys: "cupti", the path of the copy to use; "no cupti", what to say if there is none; "rival",
// the name of another user of CUPTI that is running or about to, or ""; "taken", what to say if
// another has the subscription, or "" for the usual words; "survey", which finds
// the answer to the question "chips"; "graphs", which with "watch" takes CUPTI between sessions
// to see graphs being made, and with "" lets it go; "work", which with "unrecorded" records
// calls alone from now on, and with "" all from the next start; and "detach", which does so if a
// stop beside the running code could not.
// The question "subscribe" takes the subscription for the session about to start, and answers
// "ours", "reclaimable" if another has it and can safely tear CUPTI down, or "unavailable".
// "is before 13.5" asks about CUPTI's version, and "graphs need cupti" whether tearing it down
// would break a graph that we traced. questions.h has the other questions.
#include "core/backend.h"

#include <unistd.h>

#include "core/json.h"
#include "core/lifetimes.h"
#include "core/records.h"
#include "core/ticker.h"
#include "cuda/activity.h"
#include "cuda/backlog.h"
#include "cuda/libraries.h"
#include "cuda/metrics.h"
#include "cuda/questions.h"
#include "cuda/subscriber.h"

namespace gp::cuda {
namespace {

// CUPTI's threads do not survive a fork, so a child must not call into one that was attached.
std::atomic<pid_t> attached_in{0};

class CudaBackend : public Backend {
 public:
  void set(const std::string& key, const std::string& value) override {
    if (key == "cupti") return prefer_cupti(value);
    if (key == "no cupti") return explain_no_cupti(value);
    if (key == "taken") return void(why_taken_ = value);
    if (key == "survey") return survey();
    if (key == "graphs") return watch_graphs(!value.empty());
    if (key == "detach") return detach_late();
    if (key == "work") return leave_work_unrecorded(!value.empty());
    if (key != "rival") throw std::runtime_error("CUDA has no key " + key + '.');
    rival_ = value;
    if (!rival_.empty()) watch_graphs(false);
    if (!attached_ || rival_.empty()) return;
    drain();
    serve({});
    drain();
    detach();
    made_way_for_ = rival_;
    serve({});
  }

  std::string ask(const std::string& question) override {
    if (question == "subscribe") return json::string(try_to_subscribe());
    if (question == "is before 13.5") return cupti_version() < kCupti13_5 ? "true" : "false";
    if (question == "graphs need cupti")
      return subscriber_.graphs.any_needs_cupti() ? "true" : "false";
    if (question == "chips") return chips_;
    return answer(question);
  }

  void attach() override {
    try {
      take_cupti();
    } catch (const std::runtime_error& error) {
      throw std::runtime_error(std::string("CUDA was not traced. ") + error.what());
    }
  }

  void detach() override {
    if (!attached_.exchange(false)) return;
    flusher_.reset();
    activity::release();
    let_go();
  }

  bool can_combine(uint32_t modes, uint32_t others) const override {
    uint32_t ours = modes & ~GP_MODE_TRACE, theirs = others & ~GP_MODE_TRACE;
    return !ours || !theirs || (ours == theirs && ours != GP_MODE_COUNTERS);
  }

  void serve(const Demand& demand) override {
    if (!attached_) {
      return note("CUDA was traced only until " + made_way_for_ +
                  " started, as CUPTI serves one profiler at a time. Use them in separate cells.");
    }
    // CUPTI's profiling modes are not safe beside a flush from another thread.
    bool only_traces = demand.modes == GP_MODE_TRACE && !demand.counters && !demand.pc_interval;
    if (!only_traces) flusher_.reset();
    subscriber_.serve_modules(demand);
    if (demand.pc_interval && was_left_attached_) {
      note(
          "CUPTI stayed attached after an earlier session, as detaching could have crashed a CUDA "
          "graph, so kernels that ran since may have no samples. Run this again after a session "
          "that traces those graphs to its end, or restart Python.");
    }
    // Switching a sampler needs launches to be reported.
    bool trace_first = demand.traces() && !tracing_;
    if (!trace_first) subscriber_.sampling.serve(demand);
    if (!demand.counts()) subscriber_.replay.serve(demand);
    serve_trace(demand);
    if (demand.counts()) subscriber_.replay.serve(demand);
    if (trace_first) subscriber_.sampling.serve(demand);
    if (only_traces && !flusher_) flusher_.emplace(kFlushEveryNs, [this] { flush_finished(); });

    Lock lock(metrics_mutex_);
    if (demand.metrics_interval_ns == 0) metrics_.reset();
    if (demand.metrics_interval_ns && !metrics_) metrics_.emplace(demand.metrics_interval_ns);
  }

  void drain() override {
    if (!attached_) return;
    drain_trace();
    subscriber_.sampling.collect();
    Lock lock(metrics_mutex_);
    if (metrics_) metrics_->collect();
  }

  void poll() override {
    if (attached_) activity::flush(false);
  }
  bool polls_itself() const override { return true; }

  // A buffer that has one unfinished kernel is otherwise kept back, with all the finished ones.
  void salvage() override {
    if (attached_) activity::flush(true);
  }

 private:
  // Kernels' times wait in the GPU's memory, where a device-side assert would lose them.
  static constexpr int64_t kFlushEveryNs = 250'000'000;
  void flush_finished() {
    if (!subscriber_.launches.capturing()) activity::flush(false);
  }

  // Calls are reported for longer than activities, so that all recorded work has its call.
  void serve_trace(const Demand& demand) {
    // A sampler takes no samples if, before it was made, a launch went by with kernel records off.
    bool sampler_to_come = demand.pc_interval && !subscriber_.sampling.has_samplers();
    if (tracing_ && !demand.traces() && !sampler_to_come) {
      // A launch that began while a session collected must get its record.
      Launches::Hold hold(subscriber_.launches);
      tracing_ = false;
      activity::set_enabled(false);
    }
    bool starting = !tracing_ && demand.traces();
    if (starting) subscriber_.launches.forget_calls_in_flight();
    subscriber_.report(demand);
    if (starting && !is_work_unrecorded_ && !backlog::has_ended_recording()) {
      activity::set_enabled(tracing_ = true);
    }
  }

  void leave_work_unrecorded(bool is_unrecorded) {
    is_work_unrecorded_ = is_unrecorded;
    if (!is_unrecorded || !attached_ || !tracing_) return;
    tracing_ = false;
    activity::set_enabled(false);
  }

  void drain_trace() {
    Launches& launches = subscriber_.launches;
    launches.synchronize();
    if (!tracing_) return activity::flush_all(true);
    Launches::Hold hold(launches);
    launches.synchronize();
    activity::flush_all(false);
  }

  // Asking attaches CUPTI, which would slow launches, so it is detached again if it can be.
  void survey() {
    if (!chips_.empty()) return;
    bool borrowed = !attached_ && try_to_subscribe() == std::string("ours");
    auto give_back = [&](void*) { borrowed ? let_go() : void(); };
    std::unique_ptr<void, decltype(give_back)> guard(this, give_back);
    chips_ = chips_json();
  }

  // A session sees graphs being made anyway. An older CUPTI could not be detached afterwards.
  void watch_graphs(bool on) {
    if (attached_ || on == watches_graphs_) return;
    if (!on) return attached_in == getpid() ? let_go() : void();
    if (cupti_version() < kCupti12_6 || try_to_subscribe() != std::string("ours")) return;
    subscriber_.serve_modules({});
    attached_in = getpid();
    watches_graphs_ = true;
  }

  // Left attached, CUPTI slows launches, and takes no PC samples of the kernels that run meanwhile.
  void detach_late() {
    Launches& launches = subscriber_.launches;
    if (attached_ || watches_graphs_ || attached_in != getpid() || thread_id() != getpid()) return;
    if (cupti_version() < kCupti12_6 || launches.has_graphs_off_the_main_thread()) return;
    if (launches.capturing()) return;
    launches.synchronize();
    if (try_to_subscribe() == std::string("ours")) let_go();
  }

  void let_go() {
    watches_graphs_ = false;
    // Detaching frees the code that CUPTI added to a graph's kernels, and a launch meanwhile fails.
    const Launches& launches = subscriber_.launches;
    was_left_attached_ = cupti_version() < kCupti12_6 || launches.capturing() ||
                         launches.may_run_graphs() || subscriber_.graphs.any_needs_cupti();
    if (was_left_attached_) return subscriber_.unsubscribe();
    guarded([&] { subscriber_.finalize(); });
    attached_in = 0;
  }

  void subscribe() {
    driver();
    if (attached_in != 0 && attached_in != getpid()) {
      throw std::runtime_error(
          "This process was forked during a session. Start it with \"spawn\" instead.");
    }
    subscriber_.subscribe();
  }

  const char* try_to_subscribe() {
    try {
      subscribe();
      return "ours";
    } catch (const CuptiError& error) {
      bool taken = error.result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
      return taken && cupti_version() >= kCupti12_6 ? "reclaimable" : "unavailable";
    } catch (const std::runtime_error&) {
      return "unavailable";
    }
  }

  void take_cupti() {
    if (!rival_.empty()) {
      throw std::runtime_error(rival_ + " is running, and CUPTI serves one profiler at a time. " +
                               "Stop it, and run the cell again.");
    }
    try {
      subscribe();
      attached_in = getpid();
      activity::claim();
      // Turning activities on is what finds a mismatch with the driver.
      attached_ = true;
      tracing_ = false;
      Demand trace;
      trace.modes = GP_MODE_TRACE;
      serve_trace(trace);
      has_traced_ = true;
    } catch (const CuptiError& error) {
      attached_ = false;
      subscriber_.unsubscribe();
      activity::release();
      throw std::runtime_error(explain(error));
    }
  }

  std::string explain(const CuptiError& error) const {
    if (error.result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
      if (!why_taken_.empty()) return why_taken_;
      return "Another profiler or debugger holds CUPTI, which serves one at a time. Stop it, or "
             "restart Python without it.";
    }
    // On a full GPU, CUPTI gives either of these.
    const bool is_full = error.result == CUPTI_ERROR_OUT_OF_MEMORY;
    std::string why = error.what();
    if (is_full || error.result == CUPTI_ERROR_NOT_INITIALIZED) {
      why += " CUPTI needs some of the GPU's memory. If that is full, free some and try again.";
    }
    if (is_full) return why;
    if (has_traced_) return why + " It worked earlier, so if it goes on failing, restart Python.";
    int version = driver_version();
    return why + " One common cause is a mismatch between " + cupti_path() +
           " and the driver, which is for CUDA " + std::to_string(version / 1000) + '.' +
           std::to_string(version % 1000 / 10) +
           ". Install the CUPTI of that version, or name it in GPUPROF_CUPTI.";
  }

  Subscriber subscriber_;
  std::string rival_, made_way_for_, why_taken_, chips_;
  bool watches_graphs_ = false, was_left_attached_ = false, is_work_unrecorded_ = false;
  bool has_traced_ = false;
  std::mutex metrics_mutex_;
  std::optional<Metrics> metrics_;
  std::optional<Ticker> flusher_;
  std::atomic<bool> attached_{false}, tracing_{false};
};

}  // namespace

Backend& backend() { return per_process<CudaBackend>(); }

}  // namespace gp::cuda
