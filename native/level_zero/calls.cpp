#include "level_zero/calls.h"

#include <optional>

#include "core/backend.h"
#include "core/host.h"
#include "core/lifetimes.h"
#include "core/records.h"
#include "core/text.h"
#include "level_zero/devices.h"
#include "level_zero/launches.h"
#include "level_zero/libraries.h"
#include "level_zero/queues.h"
#include "python/sites.h"

namespace gp::level_zero::calls {
namespace {

enum Kind { kAppends, kSubmitsToQueue, kSubmitsToList, kWaits, kCloses, kDestroys };

struct Function {
  const char* name;
  Kind kind;
};

// PTI times only some of the appends. The rest are here so that their work counts as missing.
constexpr Function kFunctions[] = {
    {"zeCommandListAppendLaunchKernel", kAppends},
    {"zeCommandListAppendLaunchKernelWithArguments", kAppends},
    {"zeCommandListAppendLaunchKernelWithParameters", kAppends},
    {"zeCommandListAppendLaunchKernelIndirect", kAppends},
    {"zeCommandListAppendLaunchCooperativeKernel", kAppends},
    {"zeCommandListAppendLaunchMultipleKernelsIndirect", kAppends},
    {"zeCommandListAppendMemoryCopy", kAppends},
    {"zeCommandListAppendMemoryCopyWithParameters", kAppends},
    {"zeCommandListAppendMemoryCopyRegion", kAppends},
    {"zeCommandListAppendMemoryCopyFromContext", kAppends},
    {"zeCommandListAppendMemoryFill", kAppends},
    {"zeCommandListAppendMemoryFillWithParameters", kAppends},
    {"zeCommandListAppendImageCopy", kAppends},
    {"zeCommandListAppendImageCopyRegion", kAppends},
    {"zeCommandListAppendImageCopyToMemory", kAppends},
    {"zeCommandListAppendImageCopyToMemoryExt", kAppends},
    {"zeCommandListAppendImageCopyFromMemory", kAppends},
    {"zeCommandListAppendImageCopyFromMemoryExt", kAppends},
    {"zeCommandListAppendGraphExt", kAppends},
    {"zeCommandQueueExecuteCommandLists", kSubmitsToQueue},
    {"zeCommandListImmediateAppendCommandListsExp", kSubmitsToList},
    {"zeCommandListImmediateAppendCommandListsWithParameters", kSubmitsToList},
    {"zeCommandListHostSynchronize", kWaits},
    {"zeCommandQueueSynchronize", kWaits},
    {"zeDeviceSynchronize", kWaits},
    {"zeEventHostSynchronize", kWaits},
    {"zeFenceHostSynchronize", kWaits},
    {"zeCommandListClose", kCloses},
    {"zeCommandListDestroy", kDestroys},
    {"zeCommandQueueDestroy", kDestroys},
};

struct State {
  const int64_t base = correlation_base("level_zero");
  std::atomic<int64_t> count{0};
  std::atomic<bool> recording{false};
};

struct Announced {
  uint64_t operation;
  Handle device;
};

// The layer does not trace calls made within a call, so a thread is in one at most.
struct Current {
  std::optional<Announced> announced, entered;
  gp_call call{};
};
thread_local Current current;

// Whether any of the lists was built for an earlier submission, or before tracing began.
bool replays(Handle** arguments) {
  auto count = *reinterpret_cast<uint32_t*>(arguments[1]);
  auto* lists = static_cast<Handle*>(*arguments[2]);
  bool found = false;
  for (uint32_t i = 0; lists && i < count; ++i) {
    found |= !per_process<Launches>().take_closed(lists[i]);
  }
  return found;
}

void enter(const Function& function, Handle** arguments) {
  Handle first_argument = *arguments[0];
  int64_t entered_ns = now();
  current.call = {};
  current.entered = std::exchange(current.announced, std::nullopt);
  if (function.kind == kDestroys) return per_process<Queues>().remove(first_argument);
  if (function.kind == kCloses) return per_process<Launches>().closed(first_argument);

  auto& state = per_process<State>();
  gp_call call{};
  if (state.recording && !waiting_for_collector) {
    call.start_ns = entered_ns;
    call.correlation = state.base + ++state.count;
    call.name = intern(function.name);
    call.site = sites::current();
    call.thread = thread_id();
    call.role = function.kind == kWaits ? GP_WAITS : GP_LAUNCHES;
  }
  auto& launches = per_process<Launches>();
  if (function.kind == kSubmitsToQueue || function.kind == kSubmitsToList) {
    per_process<Queues>().add(first_argument, function.kind == kSubmitsToList);
    launches.submitted(first_argument, call.correlation, entered_ns);
    // PTI may give no records for these, and no append would show that they are missing.
    if (replays(arguments)) call.role |= GP_OWES_WORK;
  } else if (function.kind == kAppends && call.correlation && current.entered) {
    auto [operation, device] = *current.entered;
    launches.appended(operation, call.correlation, device_with_handle(device));
  }
  current.call = call;
}

void leave(const Function& function, Result result) {
  gp_call call = std::exchange(current.call, {});
  if (call.correlation == 0) return;
  call.end_ns = now();
  if (function.kind == kAppends) call.role |= GP_OWES_WORK;
  if (result != 0) call.role &= ~GP_OWES_WORK;
  if (result != 0 && current.entered) per_process<Launches>().failed(current.entered->operation);
  emit(call);
}

template <size_t kPosition>
void register_callbacks(Handle tracer) {
  std::string symbol = std::string("zelTracer") + (kFunctions[kPosition].name + 2);
  // A loader that lacks this lacks the function too.
  auto* attach = loader().find<ze::RegisterCallback>((symbol + "RegisterCallback").c_str());
  if (!attach) return;
  auto prologue = [](Handle** arguments, Result, void*, void**) {
    guarded([&] { enter(kFunctions[kPosition], arguments); });
  };
  auto epilogue = [](Handle**, Result result, void*, void**) {
    guarded([&] { leave(kFunctions[kPosition], result); });
  };
  check_ze(attach(tracer, ze::kPrologue, prologue), symbol.c_str());
  check_ze(attach(tracer, ze::kEpilogue, epilogue), symbol.c_str());
}

template <size_t... kPositions>
Handle make_tracer(std::index_sequence<kPositions...>) {
  ze::TracerDescription description{ze::kTypeTracerDescription, nullptr, &per_process<State>()};
  Handle tracer = nullptr;
  GP_ZE(zelTracerCreate, &description, &tracer);
  (register_callbacks<kPositions>(tracer), ...);
  return tracer;
}

}  // namespace

std::vector<std::string> names() {
  std::vector<std::string> found;
  for (const auto& function : kFunctions) {
    if (function.kind != kCloses && function.kind != kDestroys) found.emplace_back(function.name);
  }
  return found;
}

void set_enabled(bool enabled) {
  // None is destroyed, as that would stall until each thread's wait has ended.
  static Handle tracer = nullptr;
  Result result = tracer ? GP_TRY_ZE(zelTracerSetEnabled, tracer, enabled) : 0;
  // One that was disabled while any thread was inside a call can never be enabled again.
  if (enabled && (!tracer || result != 0)) {
    tracer = nullptr;
    tracer = make_tracer(std::make_index_sequence<std::size(kFunctions)>());
    result = GP_TRY_ZE(zelTracerSetEnabled, tracer, true);
  }
  check_ze(result, "zelTracerSetEnabled");
}

void on_append(uint32_t domain, uint32_t, uint32_t, Handle, void* data, void*, void**) {
  if (domain != pti::kDomainAppended) return;
  const auto& appended = *static_cast<const pti::Appended*>(data);
  if (appended._phase != pti::kPhaseEnter || appended._operation_count == 0) return;
  const pti::Operation& operation = appended._operation_details[0];
  uint32_t kind = operation._operation_kind;
  if (kind == pti::kOperationKernel || kind == pti::kOperationMemory) {
    current.announced = Announced{operation._operation_id, appended._device_handle};
  }
  if (appended._cmd_list_properties & pti::kListImmediate) {
    guarded([&] { per_process<Queues>().add(appended._cmd_list_handle, true); });
  }
}

void set_recording(bool recording) { per_process<State>().recording = recording; }

}  // namespace gp::level_zero::calls
