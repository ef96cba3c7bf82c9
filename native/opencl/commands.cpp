#include "opencl/commands.h"

#include <algorithm>
#include <chrono>
#include <set>
#include <thread>
#include <variant>

#include "core/host.h"
#include "core/lifetimes.h"
#include "core/records.h"
#include "core/waiting.h"
#include "opencl/sampling.h"

namespace gp::opencl {
namespace {

constexpr size_t kBatch = 64;
// How long a stop waits while none of the commands that it waits for is running.
constexpr int64_t kTimeoutNs = 60'000'000'000, kTimeoutWithUserEventsNs = 1'000'000'000;
constexpr int64_t kHeldNs = 2'000'000;

struct Pending {
  std::shared_ptr<Queue> queue;
  cl_event event;
  int64_t call_start_ns, call_end_ns;
  std::variant<gp_kernel, gp_transfer> record;
  std::shared_ptr<HostTimes> host_times;
  std::shared_ptr<Measurement> measurement;
  bool awaits_user, is_first;
  std::optional<gp_text> source;  // Only for a kernel that may be sampled.
  cl_int status = CL_QUEUED;

  int64_t stamp(cl_profiling_info which) const {
    return static_cast<int64_t>(
        queue->driver.info<Fn::clGetEventProfilingInfo, cl_ulong>(0, event, which));
  }

  bool poll() {
    status = queue->driver.info<Fn::clGetEventInfo, cl_int>(CL_INVALID_EVENT, event,
                                                            CL_EVENT_COMMAND_EXECUTION_STATUS);
    if (status == CL_COMPLETE && host_times && host_times->end_ns == 0) status = CL_RUNNING;
    if (status == CL_COMPLETE && measurement && !measurement->has_ended()) status = CL_RUNNING;
    return status <= CL_COMPLETE;
  }

  void set_clock() const {
    if (host_times) return;
    if (int64_t queued = stamp(CL_PROFILING_COMMAND_QUEUED)) {
      queue->clock->observe(queued, call_start_ns, call_end_ns);
    }
  }

  // PoCL submits a command once those before it are done, and only then compiles it.
  void note_if_held() const {
    if (!queue->measurable || awaits_user || measurement) return;
    if (stamp(CL_PROFILING_COMMAND_SUBMIT) + queue->clock->offset() < call_end_ns + kHeldNs) return;
    note("Work that was queued before collection began held up the first launch. It is not shown.");
  }

  void emit_record() {
    int64_t start, end;
    if (host_times) {
      end = host_times->end_ns;
      int64_t previous_end = queue->last_end_ns;
      bool follows = queue->in_order() && previous_end <= end;
      start = std::max({host_times->start_ns.load(), call_start_ns, follows ? previous_end : 0});
      queue->last_end_ns = std::max(previous_end, end);
    } else {
      start = stamp(CL_PROFILING_COMMAND_START);
      end = stamp(CL_PROFILING_COMMAND_END);
      if (start == 0 || end == 0) return;  // Its call shows that the record is lost.
      start = std::max(start + queue->clock->offset(), call_start_ns);
      end = std::max(end + queue->clock->offset(), start);
      if (is_first) note_if_held();
    }
    std::visit(
        [&](auto& work) {
          work.start_ns = std::min(start, end);
          work.end_ns = end;
          emit(work);
        },
        record);
    if (measurement) measurement->emit_counters(std::get<gp_kernel>(record));
    if (source) record_run(std::get<gp_kernel>(record), *source);
  }

  void release() const { queue->driver.call<Fn::clReleaseEvent>(event); }
};

// One thread's commands. Others take the lock only when a session flushes or stops.
struct Backlog {
  std::mutex mutex;
  std::vector<Pending> commands;
  std::shared_ptr<Queue> last_queue;
  size_t harvest_at = kBatch;
  uint64_t enqueues = 0;
  std::atomic<uint64_t> enqueuing{0};  // The number of the call that the thread is in, or 0.

  void harvest() {
    // On an in-order queue, nothing behind an unfinished command is worth asking about.
    const Queue* blocked = nullptr;
    for (Pending& command : commands) {
      if (command.queue.get() == blocked) continue;
      if (!command.poll() && command.queue->in_order()) blocked = command.queue.get();
      if (command.status == CL_COMPLETE) command.set_clock();
    }
    auto finish = [](Pending& command) {
      if (command.status > CL_COMPLETE) return false;
      if (command.status == CL_COMPLETE) command.emit_record();
      command.release();
      return true;
    };
    commands.erase(std::remove_if(commands.begin(), commands.end(), finish), commands.end());
    harvest_at = commands.size() + std::max(kBatch, commands.size() / 2);
  }
};

struct Backlogs {
  std::mutex mutex;
  std::vector<std::shared_ptr<Backlog>> all;

  template <class Visit>
  void each(Visit visit) {
    Lock lock(mutex);
    for (auto& backlog : all) {
      Lock inner(backlog->mutex);
      visit(*backlog);
    }
    auto spent = [](auto& backlog) {
      return backlog.use_count() == 1 && backlog->commands.empty();
    };
    all.erase(std::remove_if(all.begin(), all.end(), spent), all.end());
  }
};

// A thread may end before its commands do, so it only shares its backlog.
struct OwnBacklog {
  std::shared_ptr<Backlog> backlog = std::make_shared<Backlog>();

  OwnBacklog() {
    auto& backlogs = per_process<Backlogs>();
    Lock lock(backlogs.mutex);
    backlogs.all.push_back(backlog);
  }
};

template <std::atomic<int64_t> HostTimes::* Moment>
bool stamp_at(cl_int status, const Queue& queue, cl_event event, std::shared_ptr<HostTimes> times) {
  using Held = std::shared_ptr<HostTimes>;
  auto held = std::make_unique<Held>(std::move(times));
  auto callback = +[](cl_event, cl_int, void* data) {
    std::unique_ptr<Held> owner(static_cast<Held*>(data));
    (**owner).*Moment = now();
  };
  if (queue.driver.call<Fn::clSetEventCallback>(event, status, callback, held.get())) return false;
  return held.release();
}

// Once after each change in the sessions, so that every one of them hears of it.
void note_host_timing(Queue& queue) {
  uint64_t audience = current_audience();
  if (queue.noted_for.exchange(audience) == audience) return;
  note(
      "An OpenCL queue was made without profiling before gpuprof-nb was loaded, so its commands "
      "were timed on the host, which is less exact. Make the queue again for device times.");
}

// True once after each change in the sessions.
bool takes_first_place() {
  static std::atomic<uint64_t> taken_for{UINT64_MAX};
  uint64_t audience = current_audience();
  return taken_for.exchange(audience) != audience;
}

bool awaits_user(const Driver& driver, WaitList waits) {
  return waits.events && std::any_of(waits.events, waits.events + waits.size, [&](cl_event event) {
           return driver.info<Fn::clGetEventInfo, cl_command_type>(
                      0, event, CL_EVENT_COMMAND_TYPE) == CL_COMMAND_USER;
         });
}

// A call that another thread is still in may have begun in the session, and its command is not
// in a backlog yet. The wait is bounded, as a blocking call may be waiting for the user's code.
void await_enqueues() {
  std::set<std::pair<const Backlog*, uint64_t>> awaited;
  bool first = true;
  auto have_returned = [&] {
    bool waiting = false;
    per_process<Backlogs>().each([&](const Backlog& backlog) {
      uint64_t call = backlog.enqueuing;
      if (call && first) awaited.emplace(&backlog, call);
      waiting |= awaited.count({&backlog, call}) != 0;
    });
    first = false;
    return !waiting;
  };
  wait_until(have_returned, kTimeoutWithUserEventsNs);
}

}  // namespace

Command::Command(const Driver& driver, cl_command_queue handle, bool blocking,
                 WaitList& waits) noexcept
    : blocking_(blocking) {
  guarded([&] {
    // A malformed wait list must reach the driver as it is, to be refused.
    if ((waits.size == 0) != (waits.events == nullptr)) return;
    Backlog& backlog = *per_thread<OwnBacklog>().backlog;
    {
      Lock lock(backlog.mutex);
      enqueuing_ = &backlog.enqueuing;
      enqueuing_->store(++backlog.enqueues, std::memory_order_relaxed);
      auto& last = backlog.last_queue;
      if (!last || last->handle != handle) last = find_queue(driver, handle);
      queue_ = last;
    }
    awaits_user_ = awaits_user(driver, waits);
    if (!queue_ || queue_->has_device_times() || blocking) return;
    if (!driver.has(Fn::clSetEventCallback)) return queue_.reset();
    if (!queue_->on_cpu) return;

    // Holds the command back until its callbacks are set, or it could start unseen.
    gated_waits_.assign(waits.events, waits.events + waits.size);
    gated_waits_.reserve(waits.size + 1);
    gate_ = driver.call<Fn::clCreateUserEvent>(queue_->context, nullptr);
    if (!gate_) return;
    gated_waits_.push_back(gate_);
    waits = {waits.size + 1, gated_waits_.data()};
  });
}

void Command::measure(const gp_kernel& launch, WaitList& waits) {
  auto meter = choose_meter(*queue_, launch);
  if (!meter) return;
  if (awaits_user_) {
    // PoCL can abort the process when a failure spreads through the commands that measuring adds.
    return note("Kernels that wait for a user event have no counters, as that event could fail.");
  }
  std::vector<cl_event> events(waits.events, waits.events + waits.size);
  measurement_ = std::make_shared<Measurement>(*queue_, std::move(meter), std::move(events));
  if (const cl_event* opening = measurement_->opening()) waits = {1, opening};
}

void Command::sample(cl_kernel kernel) { source_ = prepare_sampling(*queue_, kernel); }

Command::~Command() {
  if (enqueuing_) enqueuing_->store(0, std::memory_order_release);
  if (measurement_) measurement_->release();
  if (!gate_) return;
  queue_->driver.call<Fn::clSetUserEventStatus>(gate_, CL_COMPLETE);
  queue_->driver.call<Fn::clReleaseEvent>(gate_);
}

template <class Work>
void Command::follow(cl_event event, const gp_call& call, const Work& record) {
  if (measurement_) measurement_->follow(*queue_, event);
  std::shared_ptr<HostTimes> host_times;
  if (!queue_->has_device_times()) {
    note_host_timing(*queue_);
    host_times = std::make_shared<HostTimes>();
    if (blocking_) {
      host_times->end_ns = call.end_ns;
    } else if (stamp_at<&HostTimes::end_ns>(CL_COMPLETE, *queue_, event, host_times)) {
      // A GPU's driver reports a start only with the end, so the order of the queue must tell.
      if (queue_->on_cpu) stamp_at<&HostTimes::start_ns>(CL_RUNNING, *queue_, event, host_times);
    } else {
      queue_->driver.call<Fn::clReleaseEvent>(event);
      return;
    }
  }
  Backlog& backlog = *per_thread<OwnBacklog>().backlog;
  Lock lock(backlog.mutex);
  // Filled in place: each copy of a record that was just written stalls the processor.
  Pending& command = backlog.commands.emplace_back();
  command.queue = queue_;
  command.event = event;
  command.call_start_ns = call.start_ns;
  command.call_end_ns = call.end_ns;
  command.host_times = std::move(host_times);
  command.measurement = measurement_;
  command.awaits_user = awaits_user_;
  command.is_first = backlog.commands.size() == 1 && takes_first_place();
  command.source = source_;
  Work& work = command.record.emplace<Work>(record);
  work.correlation = call.correlation;
  work.device = queue_->device_index;
  work.stream = queue_->stream;
  if (backlog.commands.size() >= backlog.harvest_at) backlog.harvest();
}

template void Command::follow(cl_event, const gp_call&, const gp_kernel&);
template void Command::follow(cl_event, const gp_call&, const gp_transfer&);

void finish_commands() {
  const int64_t asked_ns = now();
  await_enqueues();
  int64_t progress_ns = now();
  for (size_t left_before = 0;;) {
    size_t left = 0;
    bool running = false, awaits_user = false;
    std::set<std::shared_ptr<Queue>> queues;
    per_process<Backlogs>().each([&](Backlog& backlog) {
      backlog.harvest();
      for (const Pending& command : backlog.commands) {
        if (command.call_start_ns > asked_ns) break;
        ++left;
        running |= command.status == CL_RUNNING;
        awaits_user |= command.awaits_user;
        if (left_before == 0) queues.insert(command.queue);
      }
    });
    if (left == 0) return;
    for (const auto& queue : queues) queue->driver.call<Fn::clFlush>(queue->handle);

    if (running || left != left_before) progress_ns = now();
    if (now() - progress_ns > (awaits_user ? kTimeoutWithUserEventsNs : kTimeoutNs)) {
      return note(
          "OpenCL commands were still blocked at the end, as by a user event that was never set.");
    }
    left_before = left;
    // Short waits end promptly, and long ones leave the processor to a CPU device.
    std::this_thread::sleep_for(
        std::chrono::nanoseconds(std::clamp<int64_t>((now() - asked_ns) / 8, 20'000, 5'000'000)));
  }
}

void harvest_commands() {
  per_process<Backlogs>().each([](Backlog& backlog) { backlog.harvest(); });
}

void abandon_commands() {
  per_process<Backlogs>().each([](Backlog& backlog) {
    for (const Pending& command : backlog.commands) command.release();
    backlog.commands = {};
    backlog.last_queue.reset();
    backlog.harvest_at = kBatch;
  });
  forget_queues();
}

}  // namespace gp::opencl
