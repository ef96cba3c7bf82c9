// A stand-in for the CUDA driver and CUPTI, built against NVIDIA's headers. It runs no kernel: it
// only reports launches the way CUPTI does, so that the collector's logic is tested with no GPU.
#include <cuda.h>
#include <cupti.h>
#include <unistd.h>

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace {

struct {
  CUpti_CallbackFunc callback;
  void* user;
  std::set<CUpti_CallbackId> reported, resources;
  std::set<CUpti_ActivityKind> kinds;
  CUpti_BuffersCallbackRequestFunc lend;
  CUpti_BuffersCallbackCompleteFunc receive;
  CUpti_TimestampCallbackFunc clock;
  std::vector<CUpti_ActivityKernel10> records;
  std::vector<uint8_t*> blocked;
  size_t dropped;
  bool is_correlation_stuck, has_traced_graph, graph_needs_it;
} cupti;
std::mutex records_mutex;  // The collector flushes from a thread of its own.

uint32_t last_correlation, correlation;  // The second is that of the call being carried out.
const auto context = reinterpret_cast<CUcontext>(&correlation);

template <class Body>
CUresult reported(CUpti_CallbackId id, Body body, const void* arguments = nullptr,
                  const char* symbol = nullptr) {
  CUresult result = CUDA_SUCCESS;
  CUpti_CallbackData data{};
  data.context = context;
  cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &data.functionName);
  data.functionParams = arguments, data.symbolName = symbol;
  data.correlationId = last_correlation += !cupti.is_correlation_stuck;
  data.functionReturnValue = &result;
  const bool is_entry_reported = cupti.reported.count(id);
  for (auto site : {CUPTI_API_ENTER, CUPTI_API_EXIT}) {
    if (site == CUPTI_API_EXIT) correlation = data.correlationId, result = body();
    data.callbackSite = site;
    if (cupti.reported.count(id)) cupti.callback(cupti.user, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  }
  // As CUPTI 13.0 does, if a callback is turned off while its call is under way.
  if (is_entry_reported && cupti.callback && !cupti.reported.count(id)) {
    cupti.is_correlation_stuck = true;
  }
  return result;
}

// The one graph. A node's handle is its id.
std::vector<std::pair<const char*, uint64_t>> nodes;
uint64_t last_node;
const auto executable = reinterpret_cast<CUgraphExec>(&nodes);
bool is_graph_broken;

void report_node(CUpti_CallbackId id, uint64_t node, uint64_t original) {
  CUpti_GraphData graph{};
  graph.node = reinterpret_cast<CUgraphNode>(node);
  graph.originalNode = reinterpret_cast<CUgraphNode>(original);
  graph.graphExec = executable;
  CUpti_ResourceData data{};
  data.resourceDescriptor = &graph;
  if (cupti.resources.count(id)) cupti.callback(cupti.user, CUPTI_CB_DOMAIN_RESOURCE, id, &data);
}

constexpr size_t kCapacity = size_t{1} << 30;
std::map<CUdeviceptr, size_t> sizes;
size_t used, next_address = size_t{1} << 46;

// A function's handle is the address of its name and its local bytes.
using Function = std::pair<std::string, int>;
std::set<Function> functions;

std::atomic<int> background_calls;
std::atomic<bool> is_in_call;

int64_t thread_cpu_ns() {
  timespec time;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000LL + time.tv_nsec;
}

CUresult succeed() { return CUDA_SUCCESS; }

}  // namespace

extern "C" {

// What tests set and read.
int other_subscriber, calls_without_subscription, finalized, room_for_records = 1 << 30;
int sampler_start_us, local_bytes, attribute_queries, is_blocking, most_blocked, replays_in_waits;
int calls_while_unsubscribing, next_delivery_us;
int blocks = 4, threads = 1024, registers = 64, static_shared = 100, dynamic_shared = 28;
uint32_t version = CUPTI_API_VERSION;
CUptiResult subscribe_error;
CUresult fault;  // What waits return. The records of the kernels waited for are then lost.

static CUresult run(const char* name, uint64_t node) {
  if (!cupti.kinds.count(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)) return CUDA_SUCCESS;
  if (room_for_records-- <= 0) return ++cupti.dropped, CUDA_SUCCESS;
  CUpti_ActivityKernel10 record{};
  record.graphId = node != 0, record.graphNodeId = node;
  record.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  record.name = strdup(name);
  record.correlationId = correlation;
  record.start = cupti.clock();
  record.gridX = blocks, record.gridY = 2, record.gridZ = 1;
  record.blockX = threads, record.blockY = record.blockZ = 1;
  record.registersPerThread = registers;
  record.staticSharedMemory = static_shared, record.dynamicSharedMemory = dynamic_shared;
  std::lock_guard lock(records_mutex);
  cupti.records.push_back(record);
  return CUDA_SUCCESS;
}

CUresult launch(const char* name) {
  const Function& function = *functions.emplace(name, local_bytes).first;
  cuLaunchKernel_params shape{reinterpret_cast<CUfunction>(const_cast<Function*>(&function))};
  shape.gridDimX = blocks, shape.gridDimY = 2, shape.gridDimZ = 1;
  shape.blockDimX = threads, shape.blockDimY = shape.blockDimZ = 1;
  shape.sharedMemBytes = dynamic_shared;
  return reported(
      CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, [&] { return run(name, 0); }, &shape,
      function.first.c_str());
}

CUresult cuFuncGetAttribute(int* out, CUfunction_attribute which, CUfunction function) {
  ++attribute_queries;
  *out = which == CU_FUNC_ATTRIBUTE_NUM_REGS            ? registers
         : which == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES ? static_shared
         : which == CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES
             ? reinterpret_cast<Function*>(function)->second
             : -1;
  return CUDA_SUCCESS;
}

void capture(const char* name) {
  nodes.emplace_back(strdup(name), ++last_node);
  report_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, last_node, 0);
}

void instantiate() {
  for (auto& [name, node] : nodes) {
    report_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, ++last_node, node);
    node = last_node;
  }
}

CUresult replay() {
  const cuGraphLaunch_params arguments{executable, nullptr};
  auto launch_nodes = [] {
    if (is_graph_broken) return CUDA_ERROR_LAUNCH_FAILED;
    const bool is_traced = cupti.kinds.count(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    cupti.has_traced_graph |= is_traced;
    cupti.graph_needs_it = cupti.has_traced_graph && !is_traced;
    for (auto [name, node] : nodes) run(name, node);
    // The buffer of a record that never finishes comes back only when it is forced to.
    std::lock_guard lock(records_mutex);
    if (!is_blocking || !is_traced) return CUDA_SUCCESS;
    size_t size, most;
    cupti.lend(&cupti.blocked.emplace_back(), &size, &most);
    most_blocked = std::max<int>(most_blocked, cupti.blocked.size());
    return CUDA_SUCCESS;
  };
  return reported(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, launch_nodes, &arguments);
}

CUresult upload() {
  const cuGraphUpload_params arguments{executable, nullptr};
  auto body = [] { return cupti.graph_needs_it = cupti.has_traced_graph, CUDA_SUCCESS; };
  return reported(CUPTI_DRIVER_TRACE_CBID_cuGraphUpload, body, &arguments);
}

void destroy_graph() {
  report_node(CUPTI_CBID_RESOURCE_GRAPHEXEC_DESTROY_STARTING, 0, 0);
  cupti.has_traced_graph = cupti.graph_needs_it = false;
  nodes.clear();
}

// For a test to repeat the callbacks and the ids that a real driver gave.
void create_node(uint64_t node) { report_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, node, 0); }
void clone_node(uint64_t node, uint64_t original) {
  create_node(node);
  report_node(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, node, original);
}
void add_to_replay(uint64_t node) { nodes.emplace_back("kernel", node); }

// These only report their calls.
CUresult prefetch() {
  return reported(CUPTI_DRIVER_TRACE_CBID_cuMemPrefetchAsync_v2_ptsz, succeed);
}
CUresult allocate_managed(CUresult result) {
  CUdeviceptr address = 4096;
  const cuMemAllocManaged_params arguments{&address, 512, CU_MEM_ATTACH_GLOBAL};
  return reported(CUPTI_DRIVER_TRACE_CBID_cuMemAllocManaged, [&] { return result; }, &arguments);
}
CUresult make_condition() {
  return reported(CUPTI_DRIVER_TRACE_CBID_cuGraphConditionalHandleCreate, succeed);
}
CUresult instantiate_with_flags(unsigned flags) {
  const cuGraphInstantiateWithFlags_params arguments{nullptr, nullptr, flags};
  return reported(CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithFlags, succeed, &arguments);
}
CUresult instantiate_with_parameters(unsigned flags) {
  CUDA_GRAPH_INSTANTIATE_PARAMS given{flags};
  const cuGraphInstantiateWithParams_ptsz_params arguments{nullptr, nullptr, &given};
  return reported(CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithParams_ptsz, succeed, &arguments);
}
CUresult link_file(const char* path) {
  const cuLinkAddFile_v2_params arguments{nullptr, CU_JIT_INPUT_LIBRARY, path};
  return reported(CUPTI_DRIVER_TRACE_CBID_cuLinkAddFile_v2, succeed, &arguments);
}

int is_subscribed() { return cupti.callback != nullptr; }

// A kernel ends only when it is waited for.
CUresult cuCtxSynchronize() {
  if (replays_in_waits) std::thread(replay).join();
  return reported(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize, [] {
    std::lock_guard lock(records_mutex);
    while (fault && !cupti.records.empty() && !cupti.records.back().end) cupti.records.pop_back();
    for (auto& record : cupti.records) record.end = record.end ? record.end : cupti.clock();
    return fault;
  });
}

// For a test to do, during a wait, what another thread might.
CUresult wait_through(void (*action)()) {
  return reported(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize, [&] { return action(), CUDA_SUCCESS; });
}

// Waits on this thread for as long as that is reported. The thread never launches.
void keep_calling() {
  for (; is_subscribed(); ++background_calls) {
    reported(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize, [] {
      is_in_call = true;
      for (const int64_t end_ns = thread_cpu_ns() + 100'000; thread_cpu_ns() < end_ns;) {
      }
      return is_in_call = false, CUDA_SUCCESS;
    });
  }
}
int has_called() { return background_calls > 0; }

// The addresses have no memory behind them.
CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
  const cuMemAlloc_v2_params arguments{address, size};
  auto allocate = [&] {
    if (used + size > kCapacity) return CUDA_ERROR_OUT_OF_MEMORY;
    sizes[*address = next_address] = size;
    used += size, next_address += (size / 512 + 2) * 512;
    return CUDA_SUCCESS;
  };
  return reported(CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2, allocate, &arguments);
}

CUresult cuMemFree(CUdeviceptr address) {
  const cuMemFree_v2_params arguments{address};
  auto free = [&] { return used -= sizes[address], sizes.erase(address), CUDA_SUCCESS; };
  return reported(CUPTI_DRIVER_TRACE_CBID_cuMemFree_v2, free, &arguments);
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return *free = kCapacity - used, *total = kCapacity, CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char** out) { return *out = "an error", CUDA_SUCCESS; }

CUresult cuCtxGetCurrent(CUcontext*) {
  return reported(CUPTI_DRIVER_TRACE_CBID_cuCtxGetCurrent, succeed);
}
CUresult cuCtxPushCurrent(CUcontext) { return CUDA_SUCCESS; }
CUresult cuCtxPopCurrent(CUcontext*) { return CUDA_SUCCESS; }
int has_context = 1;
CUresult cuDevicePrimaryCtxGetState(CUdevice, unsigned*, int* on) {
  return *on = has_context, CUDA_SUCCESS;
}
CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* out) { return *out = 13000, CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* out) { return *out = 1, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* out, int index) { return *out = index, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char* out, int, CUdevice) { return strcpy(out, "Stand-in"), CUDA_SUCCESS; }

static CUptiResult done() {
  calls_without_subscription += !cupti.callback;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetVersion(uint32_t* out) { return *out = version, CUPTI_SUCCESS; }
#ifndef WITH_COUNTERS
CUptiResult cuptiProfilerInitialize(void*) { return CUPTI_ERROR_INSUFFICIENT_PRIVILEGES; }
#endif
CUptiResult cuptiPCSamplingEnable(void*) {
  return usleep(sampler_start_us), CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
}
CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t* id) {
  return *id = reinterpret_cast<uint64_t>(node), done();
}
CUptiResult cuptiGetDeviceId(CUcontext, uint32_t* id) { return *id = 0, CUPTI_SUCCESS; }
CUptiResult cuptiGetLastError() { return CUPTI_SUCCESS; }
CUptiResult cuptiGetResultString(CUptiResult result, const char** out) {
  bool denied = result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES;
  return *out = denied ? "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES" : "an error", CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
#define NAMED(function)                           \
  {                                               \
    CUPTI_DRIVER_TRACE_CBID_##function, #function \
  }
  static const std::map<uint32_t, const char*> names = {NAMED(cuLaunchKernel),
                                                        NAMED(cuGraphLaunch),
                                                        NAMED(cuGraphUpload),
                                                        NAMED(cuCtxSynchronize),
                                                        NAMED(cuMemAlloc_v2),
                                                        NAMED(cuMemFree_v2),
                                                        NAMED(cuMemAllocManaged),
                                                        NAMED(cuMemPrefetchAsync_v2_ptsz),
                                                        NAMED(cuGraphConditionalHandleCreate),
                                                        NAMED(cuGraphInstantiateWithFlags),
                                                        NAMED(cuGraphInstantiateWithParams_ptsz),
                                                        NAMED(cuLinkAddFile_v2)};
  *name = names.count(id) ? names.at(id) : nullptr;
  return *name && domain == CUPTI_CB_DOMAIN_DRIVER_API ? CUPTI_SUCCESS
                                                       : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* out, CUpti_CallbackFunc callback, void* user) {
  if (subscribe_error) return subscribe_error;
  if (other_subscriber || cupti.callback) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  *out = reinterpret_cast<CUpti_SubscriberHandle>(&cupti);
  cupti.callback = callback;
  cupti.user = user;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) {
  if (int before = background_calls) {
    calls_while_unsubscribing = is_in_call;
    usleep(20'000);
    calls_while_unsubscribing += background_calls - before;
  }
  cupti.callback = nullptr;
  cupti.reported.clear();
  cupti.resources.clear();
  return CUPTI_SUCCESS;
}

// As with CUPTI 13.0, this breaks a traced graph whose last launch was not traced.
CUptiResult cuptiFinalize() {
  is_graph_broken |= cupti.graph_needs_it;
  cupti = {};
  ++finalized;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId id) {
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API || domain == CUPTI_CB_DOMAIN_RESOURCE) {
    auto& ids = domain == CUPTI_CB_DOMAIN_RESOURCE ? cupti.resources : cupti.reported;
    on ? ids.insert(id).second : ids.erase(id);
  }
  return done();
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  return cupti.kinds.insert(kind), done();
}
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  return cupti.kinds.erase(kind), done();
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
  return cupti.clock = clock, done();
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc lend,
                                           CUpti_BuffersCallbackCompleteFunc receive) {
  return cupti.lend = lend, cupti.receive = receive, done();
}

// It does not wait for the records that another thread's flush has taken.
CUptiResult cuptiActivityFlushAll(uint32_t forced) {
  std::unique_lock lock(records_mutex);
  if (forced) {
    for (uint8_t* buffer : std::exchange(cupti.blocked, {}))
      cupti.receive(nullptr, 0, buffer, 0, 0);
  }
  std::vector<CUpti_ActivityKernel10> taken;
  for (const auto& record : std::exchange(cupti.records, {})) {
    (record.end || forced ? taken : cupti.records).push_back(record);
  }
  if (!taken.empty() && next_delivery_us) {
    const int delay_us = std::exchange(next_delivery_us, 0);
    lock.unlock(), usleep(delay_us), lock.lock();
  }
  for (const auto& record : taken) {
    uint8_t* buffer;
    size_t size, most;
    cupti.lend(&buffer, &size, &most);
    std::memcpy(buffer, &record, sizeof record);
    cupti.receive(nullptr, 0, buffer, size, sizeof record);
  }
  return done();
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t used, CUpti_Activity** record) {
  if (*record || !used) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  return *record = reinterpret_cast<CUpti_Activity*>(buffer), CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* out) {
  *out = cupti.dropped;
  cupti.dropped = 0;
  return done();
}
}
