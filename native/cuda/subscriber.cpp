#include "cuda/subscriber.h"

#include "core/allocations.h"
#include "core/host.h"
#include "core/hot.h"
#include "core/lifetimes.h"
#include "core/quick_clock.h"
#include "core/records.h"
#include "core/self_timer.h"
#include "core/text.h"
#include "cuda/activity.h"
#include "cuda/backlog.h"
#include "cuda/faults.h"
#include "cuda/functions.h"
#include "cuda/graph_nodes.h"
#include "cuda/libraries.h"
#include "cuda/local_memory.h"
#include "cuda/memory_calls.h"
#include "cuda/modules.h"
#include "cuda/unrecorded.h"
#include "python/sites.h"

namespace gp::cuda {
namespace {

// The calls that this thread is inside, since a runtime call makes driver calls.
struct OpenCalls {
  struct Entry {
    int64_t start_ns;
    uint32_t correlation;
    CUpti_CallbackId id;
    gp_stack site;
    bool replays, was_recording;
  };
  // An exit is ignored if its function is no longer wanted, so old entries are overwritten rather
  // than popped.
  size_t top = 0;
  const int32_t thread = thread_id();
  QuickClock clock;
  const std::shared_ptr<SelfTimer> timer = SelfTimer::of_thread();
  std::array<Entry, 8> entries{};

  void push(const Entry& entry) { entries[++top % entries.size()] = entry; }

  const Entry* innermost() const {
    const Entry& entry = entries[top % entries.size()];
    return entry.id != 0 ? &entry : nullptr;
  }

  bool inside(uint32_t correlation) const {
    return innermost() && innermost()->correlation == correlation;
  }

  const Entry* pop(CUpti_CallbackId id, uint32_t correlation) {
    for (size_t back = 0; back < entries.size(); ++back) {
      Entry& entry = entries[(top - back) % entries.size()];
      if (entry.id != id || entry.correlation != correlation) continue;
      top -= back + 1;
      entry.id = 0;
      return &entry;
    }
    return nullptr;
  }
};

bool queues_work(Part part) {
  return part == Part::kKernelLaunch || part == Part::kGraphLaunch || part == Part::kTransfer;
}

bool uses_graph(Part part) { return part == Part::kGraphLaunch || part == Part::kGraphUpload; }

bool tracks_capture(Part part) { return part == Part::kBeginCapture || part == Part::kEndCapture; }

}  // namespace

void Subscriber::subscribe() {
  Lock lock(subscribing_);
  if (handle_) return;
  for (auto& flags : wanted_) std::fill(flags.begin(), flags.end(), false);
  GP_CUPTI(cuptiSubscribe, &handle_, on_callback, this);
  for (CUpti_CallbackId id :
       {CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
        CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, CUPTI_CBID_RESOURCE_GRAPHEXEC_DESTROY_STARTING}) {
    GP_TRY_CUPTI(cuptiEnableCallback, 1, handle_, CUPTI_CB_DOMAIN_RESOURCE, id);
  }
  backlog::reset();
  has_sampled_ = false;
  report_modules(true);
  launches.reset();
}

void Subscriber::report_modules(bool on) {
  for (CUpti_CallbackId id :
       {CUPTI_CBID_RESOURCE_MODULE_LOADED, CUPTI_CBID_RESOURCE_MODULE_PROFILED,
        CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING}) {
    GP_TRY_CUPTI(cuptiEnableCallback, on, handle_, CUPTI_CB_DOMAIN_RESOURCE, id);
  }
  reports_modules_ = on;
  modules::forget_loaded();
}

// Handing over a large module's binary costs its first launch milliseconds, and only samples need
// it. CUPTI tells of a module once, so the reports stay on from the first sampling session.
void Subscriber::serve_modules(const Demand& demand) {
  has_sampled_ = has_sampled_ || demand.pc_interval ||
                 (demand.counters && SassMetrics::are_wanted(*demand.counters));
  if (has_sampled_ != reports_modules_) report_modules(has_sampled_);
}

void Subscriber::unsubscribe() {
  Standstill::Scope still(standstill_);
  unsubscribe_now();
}

void Subscriber::unsubscribe_now() {
  graphs.lose_sight();
  if (handle_) GP_TRY_CUPTI(cuptiUnsubscribe, std::exchange(handle_, nullptr));
}

void Subscriber::finalize() {
  Standstill::Scope still(standstill_);
  // CUPTI's header asks for this to happen as a driver call exits, so make one.
  finalizing_thread_ = thread_id();
  GP_TRY_CUPTI(cuptiEnableCallback, 1, handle_, CUPTI_CB_DOMAIN_DRIVER_API,
               CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent);
  CUcontext context;
  GP_TRY_CU(cuCtxGetCurrent, &context);
  // No call is reported before the driver is initialised.
  if (finalizing_thread_) finalize_now();
}

void Subscriber::finalize_now() {
  finalizing_thread_ = 0;
  unsubscribe_now();
  graphs.clear();
  GP_CUPTI(cuptiFinalize);
}

// A callback stays on until the subscription ends. If it were turned off while a thread is inside
// its call, CUPTI 13.0 would give all of that thread's later calls one correlation id.
void Subscriber::report(const Demand& demand) {
  for (CUpti_CallbackDomain domain : kApiDomains) {
    const auto& list = functions(domain);
    for (CUpti_CallbackId id = 0; id < list.size(); ++id) {
      const Function& function = list[id];
      bool recorded =
          function.part != Part::kOther || (function.text && demand.wants_call(function.name));
      // Switching a sampler holds launches back, so they are reported through a pause too.
      bool needed = tracks_capture(function.part) || uses_graph(function.part) ||
                    (demand.pc_interval && queues_work(function.part)) ||
                    (demand.memory && memory_calls::includes(domain, id));
      bool wanted = needed || (demand.traces() && recorded);
      bool was_wanted = is_wanted(domain, id).exchange(wanted);
      if (wanted && !was_wanted) GP_TRY_CUPTI(cuptiEnableCallback, 1, handle_, domain, id);
    }
  }
}

// CUPTI calls this on the user's threads, which may not hold the GIL, so no Python here.
GP_HOT void Subscriber::on_callback(void* self, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                    const void* data) {
  guarded([&] {
    auto& subscriber = *static_cast<Subscriber*>(self);
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
      subscriber.on_resource(id, *static_cast<const CUpti_ResourceData*>(data));
    } else {
      const auto& call = *static_cast<const CUpti_CallbackData*>(data);
      const bool is_exit = call.callbackSite == CUPTI_API_EXIT;
      subscriber.on_call(domain, id, call);
      if (is_exit) subscriber.standstill_.observe();
    }
  });
}

void Subscriber::on_resource(CUpti_CallbackId id, const CUpti_ResourceData& resource) {
  if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) {
    if (OwnCalls::active()) return;
    replay.forget(resource.context);
    sampling.forget(resource.context);
    return launches.forget(resource.context);
  }
  const auto* graph = static_cast<const CUpti_GraphData*>(resource.resourceDescriptor);
  if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED) return graph_nodes::created(*graph);
  if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED) return graph_nodes::cloned(*graph);
  if (id == CUPTI_CBID_RESOURCE_GRAPHEXEC_DESTROY_STARTING)
    return graphs.destroyed(graph->graphExec);
  const auto& module = *static_cast<const CUpti_ModuleResourceData*>(resource.resourceDescriptor);
  if (id != CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING) return modules::loaded(module);
  if (!OwnCalls::active()) sampling.collect_before_unload();
  modules::unloading(module);
}

GP_HOT void Subscriber::on_call(CUpti_CallbackDomain domain, CUpti_CallbackId id,
                                const CUpti_CallbackData& call) {
  bool entering = call.callbackSite == CUPTI_API_ENTER;
  auto& open_calls = per_thread<OpenCalls>();
  if (finalizing_thread_ == open_calls.thread) return entering ? void() : finalize_now();
  const auto& list = functions(domain);
  if (id >= list.size() || !is_wanted(domain, id) || OwnCalls::active()) return;
  const Part part = list[id].part;
  const SelfTimer::Scope timed(*open_calls.timer, open_calls.clock);
  // To replay a launch, CUPTI makes calls of its own inside it.
  if (const auto* outer = open_calls.innermost(); outer && outer->replays) {
    if (entering || outer->id != id || outer->correlation != call.correlationId) return;
  }

  if (entering) {
    if (part == Part::kGraphLaunch && !launches.capturing()) {
      launches.count_graph();
      backlog::before_graph_launch();
    }
    // A launch is brief, so its stack is read at the exit, by when it is in the cache.
    gp_stack site = part == Part::kKernelLaunch ? (sites::prefetch(), 0) : sites::current();
    bool replays = queues_work(part) && replay.begin(part, id, call);
    if (queues_work(part)) {
      launches.enter(call.context, replays);
      if (!launches.capturing()) sampling.include(call.context);
    }
    bool is_recording = uses_graph(part) && activity::is_enabled();
    return open_calls.push(
        {open_calls.clock.now(), call.correlationId, id, site, replays, is_recording});
  }

  int64_t end_ns = open_calls.clock.now();
  const auto* entry = open_calls.pop(id, call.correlationId);
  if (!entry) return;
  const bool allocates = !queues_work(part) && memory_calls::includes(domain, id);
  // Not every other function returns a status.
  const CUresult result = part != Part::kOther || allocates
                              ? *static_cast<CUresult*>(call.functionReturnValue)
                              : CUDA_SUCCESS;
  const bool succeeded = result == CUDA_SUCCESS;
  if (!succeeded) note_if_fault(result, end_ns);
  if (uses_graph(part) && succeeded) {
    // The graph is the first argument of each of these functions.
    graphs.used(*static_cast<const CUgraphExec*>(call.functionParams),
                entry->was_recording || activity::is_enabled(),
                entry->was_recording && activity::is_enabled() && part == Part::kGraphLaunch);
  }
  if (part == Part::kPreparesUnrecorded && succeeded) {
    unrecorded::note_if_prepared(list[id].name, id, call);
  }
  // In a capture, these only add a node to the graph.
  if (allocates && succeeded && allocations::wanted() != allocations::Wanted::kNone &&
      !(launches.capturing() && contains(list[id].name, "Async"))) {
    memory_calls::record(id, call, entry->site);
  }
  // A driver call inside a runtime call has its correlation, and is the same wait.
  uint8_t role = part == Part::kWait && !open_calls.inside(call.correlationId) ? GP_WAITS : 0;
  if (queues_work(part)) {
    launches.leave();
    if (entry->replays) replay.finish(succeeded);
    role = GP_LAUNCHES;
    // A launch into a capturing stream runs nothing. Nor need an empty graph or an empty copy.
    if (part == Part::kKernelLaunch && succeeded && !launches.capturing()) role |= GP_OWES_WORK;
  }
  if (part == Part::kBeginCapture && succeeded) launches.count_capture(1);
  if (part == Part::kEndCapture) launches.count_capture(-1);
  gp_stack site = part == Part::kKernelLaunch ? sites::current(true) : entry->site;
  const bool is_outermost_launch = queues_work(part) && !open_calls.inside(call.correlationId);
  emit(gp_call{entry->start_ns, std::max(end_ns, entry->start_ns),
               correlation_base_ + call.correlationId, list[id].text, site, open_calls.thread, role,
               GP_LAYER_OWN, is_outermost_launch ? open_calls.timer->launched() : uint16_t{}});
  if (part == Part::kKernelLaunch && succeeded) local_memory::launched(id, call);
}

}  // namespace gp::cuda
