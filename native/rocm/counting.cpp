#include "rocm/counting.h"

#include <dlfcn.h>

#include <future>
#include <map>
#include <thread>

#include "core/lifetimes.h"
#include "core/records.h"
#include "core/text.h"
#include "rocm/calls.h"
#include "rocm/code_objects.h"
#include "rocm/counter_passes.h"

namespace gp::rocm::counting {
namespace {

using Shape = std::array<int64_t, 10>;

// One measurement of a kernel. All its passes are credited to its first launch, so that a
// formula can combine counters of different passes.
struct Round {
  int64_t correlation;
  size_t next_pass;
};

// What is known of one session's plan.
struct Progress {
  explicit Progress(std::shared_ptr<CounterPlan> of) : plan(std::move(of)) {}

  const std::shared_ptr<CounterPlan> plan;
  std::mutex mutex;
  std::map<int16_t, Passes> passes;  // By device.
  std::map<gp_text, std::shared_future<bool>> wanted;
  std::map<Shape, Round> unfinished;
  std::set<std::string> said;

  void say_once(const std::string& sentence) {
    if (said.insert(sentence).second) note(sentence);
  }
};

struct State {
  std::mutex mutex;
  std::shared_ptr<Progress> progress;
};

// Correlations leave their top byte free for the batch.
constexpr int kBatchShift = 56;

const auto has_gil = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "PyGILState_Check"));

// The filter is Python, and the SDK holds a queue's lock. A thread that has the GIL may be
// waiting for that lock, so this one must not wait for the GIL without limit.
bool passes_filter(Progress& progress, gp_text name) {
  if (has_gil && has_gil()) return progress.plan->wanted(name);
  std::unique_lock lock(progress.mutex);
  auto& known = progress.wanted[name];
  if (!known.valid()) {
    std::packaged_task<bool()> task([plan = progress.plan, name] { return plan->wanted(name); });
    auto future = task.get_future();
    std::thread(std::move(task)).detach();
    known = future.share();
  }
  std::shared_future<bool> answer = known;
  lock.unlock();
  if (answer.wait_for(std::chrono::seconds(1)) == std::future_status::ready) return answer.get();
  lock.lock();
  progress.say_once("Some launches have no counters, as Python was too busy to apply --kernel.");
  return false;
}

const Passes& passes_on(Progress& progress, int16_t device) {
  auto [entry, is_new] = progress.passes.try_emplace(device);
  if (!is_new) return entry->second;
  entry->second = plan_passes(gpus().at(device), progress.plan->names);
  progress.say_once(
      "ROCm runs kernels one at a time while it can count, so all are marked as replayed. Take "
      "times from a run without counters.");
  if (size_t count = entry->second.size(); count > 1) {
    progress.say_once("The counters need " + std::to_string(count) +
                      " passes, which were spread over successive launches of each kernel and "
                      "launch shape. The first of those launches holds all their values.");
  }
  return entry->second;
}

void choose(Progress& progress, const calls::Call& call, const gp_kernel& launch,
            rocprofiler_counter_config_id_t& config, rocprofiler_user_data_t& carried) {
  if (!passes_filter(progress, launch.name)) return;
  Lock lock(progress.mutex);
  const Passes& passes = passes_on(progress, launch.device);
  if (passes.empty()) return;
  // Counters are tied to kernels by correlation, which a graph's kernels all share.
  if (call.kind != calls::Kind::kKernel) {
    return progress.say_once("Kernels in HIP graphs have no counters. Launch them directly.");
  }
  Shape shape{launch.name,    launch.device,  launch.grid_x,  launch.grid_y,  launch.grid_z,
              launch.block_x, launch.block_y, launch.block_z, launch.threads, launch.shared_bytes};
  // The plan has its answer for this name by now, so it will not ask Python.
  if (!progress.unfinished.count(shape) && !progress.plan->choose(launch)) return;
  Round& round =
      progress.unfinished.try_emplace(shape, Round{call.record.correlation, 0}).first->second;
  config = passes[round.next_pass];
  carried.value = static_cast<uint64_t>(round.correlation) | uint64_t{call.batch} << kBatchShift;
  backlog::expect(call.batch);
  if (++round.next_pass == passes.size()) progress.unfinished.erase(shape);
}

void on_dispatch(rocprofiler_dispatch_counting_service_data_t dispatch,
                 rocprofiler_counter_config_id_t* config, rocprofiler_user_data_t* carried, void*) {
  guarded([&] {
    auto& state = per_process<State>();
    auto progress = (Lock(state.mutex), std::shared_ptr(state.progress));
    const calls::Call* call = calls::current();
    if (!progress || !call || !call->recorded) return;
    gp_kernel launch = code_objects::describe(dispatch.dispatch_info);
    if (code_objects::purpose_of(launch.name) != code_objects::Purpose::kUser) return;
    choose(*progress, *call, launch, *config, *carried);
  });
}

// A counter has a value for each part of the chip that counts it, and its figure is their sum.
void on_values(rocprofiler_dispatch_counting_service_data_t, rocprofiler_counter_record_t* values,
               size_t count, rocprofiler_user_data_t carried, void*) {
  guarded([&] {
    auto* counter_of = GP_FIND_ROCM(rocprofiler_query_record_counter_id);
    std::map<uint64_t, double> sums;
    for (size_t i = 0; i < count; ++i) {
      rocprofiler_counter_id_t counter{};
      check("rocprofiler_query_record_counter_id", counter_of(values[i].id, &counter));
      sums[counter.handle] += values[i].counter_value;
    }
    for (auto [counter, sum] : sums) {
      gp_counter record{};
      record.correlation = static_cast<int64_t>(carried.value & ((1ULL << kBatchShift) - 1));
      record.value = sum;
      record.name = counter_name({counter});
      emit(record);
    }
  });
  backlog::settle(static_cast<backlog::Batch>(carried.value >> kBatchShift));
}

void report_unfinished(Progress& progress) {
  Lock lock(progress.mutex);
  if (progress.unfinished.empty()) return;
  const Shape& shape = progress.unfinished.begin()->first;
  size_t passes = progress.passes[static_cast<int16_t>(shape[1])].size();
  note("Some counters are missing for " + std::to_string(progress.unfinished.size()) +
       " of the kernels and launch shapes, such as " + text_value(static_cast<gp_text>(shape[0])) +
       ". Launch each " + std::to_string(passes) + " times, or name fewer counters.");
}

}  // namespace

void configure(Context& context) {
  GP_ROCM(rocprofiler_configure_callback_dispatch_counting_service, context.id(), on_dispatch,
          nullptr, on_values, nullptr);
}

void serve(const Demand& demand) {
  auto& state = per_process<State>();
  Lock lock(state.mutex);
  if (demand.counters == (state.progress ? state.progress->plan : nullptr)) return;
  if (state.progress) report_unfinished(*state.progress);
  state.progress = demand.counters ? std::make_shared<Progress>(demand.counters) : nullptr;
}

}  // namespace gp::rocm::counting
