// Stands in for rocprofiler-sdk's interface, with its rules on the order of calls and its errors.
#include <dlfcn.h>
#include <unistd.h>

#include <thread>

#include "stand_in_device.h"

namespace stand_in {

constexpr Status kOk = ROCPROFILER_STATUS_SUCCESS;
#define REFUSE_IF(condition, error) \
  if (condition) return ++refusals, ROCPROFILER_STATUS_ERROR_##error
#define WHILE_INITIALISING REFUSE_IF(state.initialised != -1, CONFIGURATION_LOCKED)
#define FIND(Type, name, list, id, error)               \
  REFUSE_IF(id.handle - 1 >= state.list.size(), error); \
  Type& name = state.list[id.handle - 1]
#define FIND_CONTEXT(id) FIND(Context, context, contexts, id, CONTEXT_NOT_FOUND)
#define FIND_BUFFER(id) FIND(Buffer, buffer, buffers, id, BUFFER_NOT_FOUND)

void initialise(rocprofiler_configure_func_t forced) {
  state.initialised = -1;
  state.owner = getpid();
  auto found = reinterpret_cast<decltype(forced)>(dlsym(RTLD_DEFAULT, "rocprofiler_configure"));
  std::vector<rocprofiler_tool_configure_result_t*> tools;
  for (auto configure : {forced, found}) {
    rocprofiler_client_id_t client{sizeof client, nullptr, 1};
    if (configure) tools.push_back(configure(version, "", tools.size(), &client));
  }
  for (auto* tool : tools) {
    if (tool) tool->initialize(nullptr, tool->tool_data);
  }
  state.initialised = 1;
}

extern "C" {

// As when another tool has started the SDK.
void lock_configuration() { state.initialised = 1; }

void rocprofiler_set_api_table(Table* table) {
  if (state.initialised == 0) initialise(nullptr);
  *table = {call, dispatch, copy, marker};
  state.has_runtime = true;
  announce(ROCPROFILER_CALLBACK_TRACING_RUNTIME_INITIALIZATION,
           ROCPROFILER_RUNTIME_INITIALIZATION_HSA, nullptr);
}

Status rocprofiler_force_configure(rocprofiler_configure_func_t configure) {
  if (state.initialised != 0) return ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED;
  setenv("ROCPROFILER_REGISTER_FORCE_LOAD", "1", 1);
  initialise(configure);
  void* runtime = dlopen("librocprofiler-register.so.0", RTLD_LAZY | RTLD_NOLOAD);
  if (!late_start || !runtime) return kOk;
  state.came_late = true;
  reinterpret_cast<void (*)()>(dlsym(runtime, "rocprofiler_register_invoke_all_registrations"))();
  return kOk;
}

Status rocprofiler_get_version(uint32_t* major, uint32_t* minor, uint32_t* patch) {
  return *major = version / 10000, *minor = version / 100 % 100, *patch = version % 100, kOk;
}
Status rocprofiler_is_initialized(int* status) { return *status = state.initialised, kOk; }
Status rocprofiler_get_timestamp(uint64_t* time) { return *time = timestamp(), kOk; }
const char* rocprofiler_get_status_string(Status) { return "The stand-in refused"; }

Status rocprofiler_query_available_agents(rocprofiler_agent_version_t layout,
                                          Status (*take)(rocprofiler_agent_version_t, const void**,
                                                         size_t, void*),
                                          size_t size, void* data) {
  REFUSE_IF(layout != ROCPROFILER_AGENT_INFO_VERSION_0, INVALID_ARGUMENT);
  REFUSE_IF(size > sizeof(rocprofiler_agent_v0_t), INCOMPATIBLE_ABI);
  static rocprofiler_agent_v0_t agents[4];
  const void* all[4];
  for (int i = 0; i < 4; ++i) {
    auto& agent = agents[i];
    all[i] = &agent;
    agent.id = {kCpu + i};
    agent.type = rocprofiler_agent_type_t(i == 0 ? 1 : 2);
    agent.logical_node_type_id = std::max(i - 1, 0);
    agent.runtime_visibility.hip = agent.id.handle != kHiddenGpu;
    agent.name = i == 3 ? "gfx1100" : "gfx942";
    agent.product_name = i == 3 ? "" : "Stand-in GPU";
    agent.cu_count = i == 3 ? 96 : 304;
    agent.wave_front_size = i == 3 ? 32 : 64;
  }
  return take(layout, all, 4, data);
}

Status rocprofiler_create_context(rocprofiler_context_id_t* id) {
  REFUSE_IF(id->handle != 0, CONTEXT_ID_NOT_ZERO);
  WHILE_INITIALISING;
  state.contexts.emplace_back();
  return id->handle = state.contexts.size(), kOk;
}

Status rocprofiler_start_context(rocprofiler_context_id_t id) {
  FIND_CONTEXT(id);
  running_contexts += !context.running.exchange(true);
  return kOk;
}

Status rocprofiler_stop_context(rocprofiler_context_id_t id) {
  FIND_CONTEXT(id);
  REFUSE_IF(!context.running.exchange(false), CONTEXT_NOT_FOUND);
  return --running_contexts, kOk;
}

Status rocprofiler_create_buffer(rocprofiler_context_id_t owner, size_t size, size_t watermark,
                                 rocprofiler_buffer_policy_t, rocprofiler_buffer_tracing_cb_t take,
                                 void* data, rocprofiler_buffer_id_t* id) {
  WHILE_INITIALISING;
  REFUSE_IF(owner.handle - 1 >= state.contexts.size(), CONTEXT_NOT_FOUND);
  REFUSE_IF(id->handle != 0, SERVICE_ALREADY_CONFIGURED);
  REFUSE_IF(watermark > size, INVALID_ARGUMENT);
  header_bytes += 2 * size * sizeof(rocprofiler_record_header_t);
  state.buffers.push_back({take, data, {}});
  return id->handle = state.buffers.size(), kOk;
}

Status rocprofiler_flush_buffer(rocprofiler_buffer_id_t id) {
  FIND_BUFFER(id);
  if (getpid() != state.owner) std::abort();  // The real one would wait for its lost thread.
  std::thread([&] {
    Lock lock(state.mutex);
    for (++state.flushes; !state.queued.empty() && state.queued[0].first <= state.flushes;) {
      state.queued[0].second();
      state.queued.pop_front();
    }
    std::vector<rocprofiler_record_header_t*> headers;
    for (auto& record : buffer.records) headers.push_back(&record.first);
    if (headers.empty()) return;
    buffer.receiver({}, id, headers.data(), headers.size(), buffer.data, buffer.dropped);
    buffer.records.clear();
  }).join();
  return kOk;
}

// As the SDK's own thread does, when work fills a buffer.
void finish_work() {
  for (int i = 0; i < 3; ++i) rocprofiler_flush_buffer({1});
}

Status rocprofiler_configure_callback_tracing_service(rocprofiler_context_id_t id,
                                                      rocprofiler_callback_tracing_kind_t kind,
                                                      const int32_t* some, size_t count,
                                                      rocprofiler_callback_tracing_cb_t callback,
                                                      void*) {
  WHILE_INITIALISING;
  FIND_CONTEXT(id);
  REFUSE_IF(context.callbacks.count(kind), SERVICE_ALREADY_CONFIGURED);
  REFUSE_IF(kind == ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API && count && hip_functions > 512,
            INVALID_ARGUMENT);
  return context.callbacks[kind] = {callback, {some, some + count}}, kOk;
}

Status rocprofiler_configure_buffer_tracing_service(rocprofiler_context_id_t id,
                                                    rocprofiler_buffer_tracing_kind_t kind,
                                                    const int32_t*, size_t,
                                                    rocprofiler_buffer_id_t into) {
  WHILE_INITIALISING;
  FIND_CONTEXT(id);
  FIND_BUFFER(into);
  REFUSE_IF(context.buffers.count(kind), SERVICE_ALREADY_CONFIGURED);
  return context.buffers[kind] = &buffer, kOk;
}

Status rocprofiler_configure_external_correlation_id_request_service(
    rocprofiler_context_id_t id, const rocprofiler_external_correlation_id_request_kind_t*, size_t,
    rocprofiler_external_correlation_id_request_cb_t request, void*) {
  WHILE_INITIALISING;
  FIND_CONTEXT(id);
  REFUSE_IF(context.request, SERVICE_ALREADY_CONFIGURED);
  return context.request = request, kOk;
}

Status rocprofiler_iterate_callback_tracing_kind_operations(
    rocprofiler_callback_tracing_kind_t kind,
    int (*each)(rocprofiler_callback_tracing_kind_t, int32_t, void*), void* data) {
  for (int i = 0; i < hip_functions && each(kind, i, data) == 0;) ++i;
  return kOk;
}

Status rocprofiler_query_callback_tracing_kind_operation_name(rocprofiler_callback_tracing_kind_t,
                                                              int32_t operation, const char** name,
                                                              uint64_t*) {
  return *name = size_t(operation) < std::size(kFunctions) ? kFunctions[operation] : "hipLater",
         kOk;
}

Status rocprofiler_iterate_agent_supported_counters(
    rocprofiler_agent_id_t agent,
    Status (*take)(rocprofiler_agent_id_t, rocprofiler_counter_id_t*, size_t, void*), void* data) {
  REFUSE_IF(agent.handle < kFirstGpu, AGENT_NOT_FOUND);
  Dl_info self;
  dladdr(&version, &self);
  std::string file = self.dli_fname;
  const char* chosen = getenv("ROCPROFILER_METRICS_PATH");
  std::string folder =
      chosen ? chosen : file.substr(0, file.rfind('/')) + "/../share/rocprofiler-sdk";
  if (access((folder + "/counter_defs.yaml").c_str(), F_OK) != 0) std::abort();
  rocprofiler_counter_id_t ids[] = {{1}, {2}, {3}, {4}, {5}};
  return take(agent, ids, agent.handle == kFirstGpu ? 5 : 1, data);
}

Status rocprofiler_query_counter_info(rocprofiler_counter_id_t id,
                                      rocprofiler_counter_info_version_id_t layout, void* info) {
  REFUSE_IF(layout != ROCPROFILER_COUNTER_INFO_VERSION_0, INCOMPATIBLE_ABI);
  REFUSE_IF(id.handle - 1 >= 5, COUNTER_NOT_FOUND);
  *static_cast<rocprofiler_counter_info_v0_t*>(info) = {id, kCounters[id.handle], "Text", "", "",
                                                        0};
  return kOk;
}

Status rocprofiler_query_record_counter_id(uint64_t record, rocprofiler_counter_id_t* id) {
  return id->handle = record >> 48, kOk;
}

Status rocprofiler_create_counter_config(rocprofiler_agent_id_t, rocprofiler_counter_id_t* ids,
                                         size_t count, rocprofiler_counter_config_id_t* config) {
  REFUSE_IF(!state.has_runtime, NOT_AVAILABLE);
  Lock lock(state.mutex);
  std::vector<uint64_t> counters;
  if (config->handle) counters = state.configurations.at(config->handle);
  for (size_t i = 0; i < count; ++i) counters.push_back(ids[i].handle);
  if (std::count_if(counters.begin(), counters.end(), [](uint64_t id) { return id >= 3; }) > 1) {
    return ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT;
  }
  return state.configurations[config->handle = ++state.last_id] = counters, kOk;
}

Status rocprofiler_destroy_counter_config(rocprofiler_counter_config_id_t config) {
  Lock lock(state.mutex);
  REFUSE_IF(!state.configurations.erase(config.handle), INVALID_ARGUMENT);
  return kOk;
}

Status rocprofiler_configure_callback_dispatch_counting_service(
    rocprofiler_context_id_t id, rocprofiler_dispatch_counting_service_cb_t choose, void*,
    rocprofiler_dispatch_counting_record_cb_t take, void*) {
  WHILE_INITIALISING;
  FIND_CONTEXT(id);
  REFUSE_IF(sampling_interval, CONTEXT_CONFLICT);
  context.choose_counters = choose;
  context.take_counters = take;
  return ++counters_configured, kOk;
}

Status rocprofiler_query_pc_sampling_agent_configurations(
    rocprofiler_agent_id_t agent,
    Status (*take)(const rocprofiler_pc_sampling_configuration_t*, size_t, void*), void* data) {
  REFUSE_IF(!getenv("ROCPROFILER_PC_SAMPLING_BETA_ENABLED"), NOT_IMPLEMENTED);
  if (sampling_status) return Status(sampling_status);
  rocprofiler_pc_sampling_configuration_t all[] = {
      {0, ROCPROFILER_PC_SAMPLING_METHOD_HOST_TRAP, ROCPROFILER_PC_SAMPLING_UNIT_TIME, 1,
       UINT64_MAX, 0},
      {0, ROCPROFILER_PC_SAMPLING_METHOD_STOCHASTIC, ROCPROFILER_PC_SAMPLING_UNIT_CYCLES, 256,
       1U << 31, 1}};
  if (agent.handle != kFirstGpu) return take(all, 0, data);
  if (!sampling_interval) return take(all, sampling_methods, data);
  auto& active = all[sampling_method == ROCPROFILER_PC_SAMPLING_METHOD_STOCHASTIC];
  active.min_interval = active.max_interval = sampling_interval;
  return take(&active, 1, data);
}

Status rocprofiler_configure_pc_sampling_service(rocprofiler_context_id_t id,
                                                 rocprofiler_agent_id_t agent,
                                                 rocprofiler_pc_sampling_method_t method,
                                                 rocprofiler_pc_sampling_unit_t unit,
                                                 uint64_t interval, rocprofiler_buffer_id_t into,
                                                 int) {
  WHILE_INITIALISING;
  FIND_CONTEXT(id);
  FIND_BUFFER(into);
  REFUSE_IF(counters_configured, CONTEXT_CONFLICT);
  REFUSE_IF(agent.handle != kFirstGpu, NOT_AVAILABLE);
  REFUSE_IF(sampling_interval, SERVICE_ALREADY_CONFIGURED);
  bool stochastic = method == ROCPROFILER_PC_SAMPLING_METHOD_STOCHASTIC;
  REFUSE_IF(stochastic != (unit == ROCPROFILER_PC_SAMPLING_UNIT_CYCLES), INVALID_ARGUMENT);
  REFUSE_IF(!interval || (stochastic && (interval < 256 || interval & (interval - 1))),
            INVALID_ARGUMENT);
  sampling_method = method;
  sampling_interval = interval;
  return context.sampled[agent.handle] = &buffer, kOk;
}

const char* rocprofiler_get_pc_sampling_instruction_not_issued_reason_name(uint32_t reason) {
  return reason == 3 ? "ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_WAITCNT" : nullptr;
}
}
}  // namespace stand_in
