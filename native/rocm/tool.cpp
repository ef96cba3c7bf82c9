#include "rocm/tool.h"

#include <unistd.h>

#include <cstdlib>

#include "core/lifetimes.h"
#include "core/records.h"
#include "core/text.h"
#include "rocm/calls.h"
#include "rocm/code_objects.h"
#include "rocm/counting.h"
#include "rocm/markers.h"
#include "rocm/sampling.h"
#include "rocm/work.h"

extern "C" __attribute__((visibility("default"))) gp::rocm::rocprofiler_tool_configure_result_t*
rocprofiler_configure(uint32_t, const char*, uint32_t, gp::rocm::rocprofiler_client_id_t*);

namespace gp::rocm::tool {
namespace {

struct State {
  std::mutex mutex;
  Status status{};
  std::string wanted_mode;
  Demand demand;
  bool attached = false;
  Context always, ranges, trace, other_calls, counters, samples;
  std::atomic<bool> active{false}, sees_runtime{false};
};

// A forked child keeps these, as it keeps the SDK's state.
std::atomic<pid_t> configured_in{0};
std::atomic<uint64_t> trace_context{0};

// The work's context is on for the longest, so that all that is counted or sampled has its row.
void apply(State& state) {
  if (!state.active) return;
  const Demand& demand = state.demand;
  bool counts = demand.counts() && state.counters;
  if (demand.traces()) state.trace.set_running(true);
  if (counts) work::set_serialised(true);
  counting::serve(demand);
  if (counts) guarded([&] { state.counters.set_running(true); });
  calls::serve(demand);
  if (!counts) {
    guarded([&] { state.counters.set_running(false); });
    work::set_serialised(false);
  }
  guarded([&] { state.samples.set_running(demand.samples()); });
  state.other_calls.set_running(!demand.calls.empty());
  state.trace.set_running(demand.traces());
  // A pause must not hide the end of a range.
  state.ranges.set_running(state.attached);
  if (!state.attached) markers::forget_open_ranges();
}

void on_runtime(rocprofiler_callback_tracing_record_t record, rocprofiler_user_data_t*, void*) {
  if (record.operation == ROCPROFILER_RUNTIME_INITIALIZATION_HSA ||
      record.operation == ROCPROFILER_RUNTIME_INITIALIZATION_HIP) {
    per_process<State>().sees_runtime = true;
  }
}

// Merely setting these up changes how the SDK wraps every queue, so they wait to be asked for.
void configure_reserved(State& state, const std::string& mode) {
  Context context;
  try {
    if (mode == "counters") {
      context.create();
      counting::configure(context);
      state.counters = context;
      state.status.reserved = mode;
    } else if (mode == "pc" || starts_with(mode, "pc:")) {
      context.create();
      sampling::configure(context, mode.substr(std::min<size_t>(3, mode.size())));
      state.samples = context;
      state.status.reserved = "pc";
    } else if (!mode.empty()) {
      throw std::runtime_error("GPUPROF_ROCM must be counters, pc or pc:INTERVAL, not " + mode +
                               '.');
    }
  } catch (const std::runtime_error& error) {
    state.status.reserve_failure = error.what();
  }
}

void configure_services(State& state) {
  const char* variable = std::getenv("GPUPROF_ROCM");
  // Queues that exist already can be neither counted nor sampled.
  if (!state.status.late) {
    configure_reserved(state, state.wanted_mode.empty() && variable ? variable : state.wanted_mode);
  }
  for (Context* context : {&state.always, &state.ranges, &state.trace, &state.other_calls}) {
    context->create();
  }
  state.always.add_callback(ROCPROFILER_CALLBACK_TRACING_RUNTIME_INITIALIZATION, on_runtime);
  code_objects::configure(state.always, static_cast<bool>(state.samples));
  markers::configure(state.ranges);
  calls::configure(state.trace, state.other_calls, state.status.late);
  work::configure(state.trace);
  trace_context = state.trace.id().handle;
  state.always.set_running(true);
}

int initialise(rocprofiler_client_finalize_t, void*) {
  auto& state = per_process<State>();
  Lock lock(state.mutex);
  state.status.configured = true;
  try {
    configure_services(state);
  } catch (const std::exception& error) {
    state.status.obstacle = error.what();
    note("ROCm was not traced. " + state.status.obstacle);
    return -1;
  }
  state.active = true;
  // The runtime may be starting inside a session.
  guarded([&] { apply(state); });
  return 0;
}

void finalise(void*) { per_process<State>().active = false; }

bool runtime_started() {
  bool started = false;
  for (const auto& path : loaded_libraries("librocprofiler-register")) {
    auto* each = Library(path).find<decltype(rocprofiler_register_iterate_registration_info)>(
        "rocprofiler_register_iterate_registration_info");
    auto look = [](rocprofiler_register_registration_info_t* info, void* found) {
      // HIP offers its functions once, at its first call, which need not start HSA.
      std::string_view name = info->common_name ? info->common_name : "";
      *static_cast<bool*>(found) |= name == "hsa" || name == "hip";
      return 0;
    };
    if (each) each(+look, &started);
  }
  return started;
}

rocprofiler_tool_configure_result_t* answer(const void* caller, rocprofiler_client_id_t* client) {
  static rocprofiler_tool_configure_result_t result{sizeof result, initialise, finalise, nullptr};
  try {
    // Another tool may have started the SDK before we looked for it.
    std::string path = library_at(caller);
    load_sdk(path);
    if (path != sdk_file()) {
      throw std::runtime_error(
          "This process has two copies of rocprofiler-sdk. Restart Python "
          "with GPUPROF_ROCPROFILER=" +
          path + '.');
    }
  } catch (const std::exception& error) {
    if (configured_in != 0) return nullptr;
    auto& state = per_process<State>();
    Lock lock(state.mutex);
    state.status.obstacle = error.what();
    note("ROCm was not traced. " + state.status.obstacle);
    return nullptr;
  }
  if (configured_in.exchange(getpid()) != 0) return nullptr;
  client->name = "gpuprof-nb";
  return &result;
}

// Another tool's function of the public name may hide ours, even from us.
rocprofiler_tool_configure_result_t* forced(uint32_t, const char*, uint32_t,
                                            rocprofiler_client_id_t* client) {
  return answer(sdk().require<void>("rocprofiler_get_version"), client);
}

// The variable that the SDK sets here would make every child process load an SDK too, and abort
// if it found none.
void configure_now() {
  constexpr const char* kForceLoad = "ROCPROFILER_REGISTER_FORCE_LOAD";
  bool was_set = std::getenv(kForceLoad);
  GP_TRY_ROCM(rocprofiler_force_configure, forced);
  if (!was_set) unsetenv(kForceLoad);
}

}  // namespace

void enlist(const std::string& path) {
  load_sdk(path);
  if (configured_in != 0) return;
  // rocprofiler-register looks for both by symbol. It aborts the process if it finds a tool and
  // cannot load the SDK, so the SDK goes first.
  make_global(sdk().path());
  make_global(library_at(&configured_in));
  int initialised = 0;
  GP_ROCM(rocprofiler_is_initialized, &initialised);
  bool late = runtime_started();
  if (!late && !initialised) return;

  auto& state = per_process<State>();
  (Lock(state.mutex), state.status.late = late);
  configure_now();
  Lock lock(state.mutex);
  // An SDK without late start reports success, and then never hears of the runtime.
  if (!state.status.obstacle.empty() || (state.active && (!late || state.sees_runtime))) return;
  state.status.obstacle =
      std::string(late ? "HIP" : "rocprofiler-sdk") +
      " had started before gpuprof_nb was loaded, and this version of ROCm cannot attach later. " +
      kLoadFirst;
}

void reserve(const std::string& mode) {
  auto& state = per_process<State>();
  Lock lock(state.mutex);
  state.wanted_mode = mode;
}

Status status() {
  auto& state = per_process<State>();
  Lock lock(state.mutex);
  Status status = state.status;
  if (configured_in != 0 && configured_in != getpid()) {
    status.obstacle =
        "This process was forked after ROCm started. Start it with \"spawn\" instead.";
  }
  return status;
}

void set_attached(bool attached) {
  auto& state = per_process<State>();
  Lock lock(state.mutex);
  state.attached = attached;
  // What a finished session asked for must not override the variable.
  if (!attached && std::getenv("GPUPROF_ROCM")) state.wanted_mode.clear();
  apply(state);
}

void serve(const Demand& demand) {
  auto& state = per_process<State>();
  Lock lock(state.mutex);
  state.demand = demand;
  apply(state);
}

bool active() { return per_process<State>().active; }

void withdraw_from_child() {
  if (configured_in == getpid()) return;
  // Stopping the other contexts would wait for the threads that are gone.
  if (uint64_t handle = trace_context.exchange(0)) GP_TRY_ROCM(rocprofiler_stop_context, {handle});
}

}  // namespace gp::rocm::tool

gp::rocm::rocprofiler_tool_configure_result_t* rocprofiler_configure(
    uint32_t, const char*, uint32_t, gp::rocm::rocprofiler_client_id_t* client) {
  return gp::rocm::tool::answer(__builtin_return_address(0), client);
}
