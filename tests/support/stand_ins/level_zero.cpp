// The Level Zero loader and PTI in one library, with two GPUs. As in PTI, a command gets its record
// only when a traced wait finds it finished, and only if its view is on then.
#include <time.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "level_zero/vendor.h"

using namespace gp::level_zero;

extern "C" {
int major_version = 1, untimed = 0;
int in_a_call = 0;        // Whether another thread is, as in a long wait.
void (*on_subscribed)();  // What another thread does just then.
}

namespace {
union Any {
  pti::Record base;
  pti::Kernel kernel;
  pti::Copy copy;
  pti::PeerCopy peer;
};
std::recursive_mutex mutex;
using Lock = std::lock_guard<std::recursive_mutex>;
std::map<std::string, ze::TracerCallback*> callbacks[2];
std::map<Handle, std::vector<Any>> queued;
std::vector<Any> finished;
std::set<uint32_t> views;
std::set<std::string> names;
pti::LendBuffer* lend;
pti::ReceiveBuffer* receive;
pti::Callback* subscriber;
bool started, tracing, announcing;
uint64_t operations;
char gpus[2], handles[8];  // A list or queue is of the GPU that has its parity.
std::set<Handle> destroyed;
const int overwrites = setenv("XPTI_SUBSCRIBERS", "libpti_view.so", 1);

template <class Body>
void traced(const char* name, Handle first, Body body, uint32_t count = 0,
            Handle* lists = nullptr) {
  Handle* arguments[] = {&first, reinterpret_cast<Handle*>(&count),
                         reinterpret_cast<Handle*>(&lists)};
  if (tracing) callbacks[0].at(name)(arguments, 0, nullptr, nullptr);
  body();
  if (tracing) callbacks[1].at(name)(arguments, 0, nullptr, nullptr);
}

void finish(Handle queue) {
  Lock lock(mutex);
  if (destroyed.count(queue)) std::abort();  // The driver would read freed memory.
  for (const Any& record : queued[queue]) {
    if (views.count(record.base._view_kind)) finished.push_back(record);
  }
  queued.erase(queue);
}

uint64_t timestamp() {
  timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return time.tv_sec * 1'000'000'000ULL + time.tv_nsec;
}

// Each command lasts 1 µs.
void append(uint32_t view, const char* name, Handle list, Handle queue) {
  Lock lock(mutex);
  destroyed.erase(queue);  // A new one has the same address.
  Handle gpu = gpus + (static_cast<char*>(queue) - handles) % 2;
  pti::Operation operation{name ? pti::kOperationKernel : pti::kOperationMemory, ++operations};
  uint32_t kind = list == queue ? pti::kListImmediate : 0;
  pti::Appended appended{4, kind, list, kind ? list : nullptr, gpu, 1, 0, 0, 1, &operation};
  if (announcing) subscriber(4, 1, 0, nullptr, &appended, nullptr, nullptr);
  traced(name ? "CommandListAppendLaunchKernel" : "CommandListAppendMemoryCopy", list, [&] {
    Any any;
    std::memset(&any, 0, sizeof any);
    auto fill = [&](auto& record) {
      uint64_t time = record._append_timestamp = record._submit_timestamp = timestamp();
      record._start_timestamp = untimed ? time : time + 1'000'000;
      record._end_timestamp = untimed ? time : time + 1'001'000;
      record._queue_handle = queue;
    };
    auto fill_copy = [&](auto& record, uint32_t source, uint64_t bytes) {
      fill(record);
      record._mem_src = source;
      record._mem_dst = pti::kMemoryDevice;
      record._mem_op_id = operations;
      record._bytes = bytes;
    };
    any.base._view_kind = view;
    if (view == pti::kViewCopy) fill_copy(any.copy, pti::kMemoryUser, 64);
    if (view == pti::kViewPeerCopy) fill_copy(any.peer, pti::kMemoryDevice, 4096);
    if (view == pti::kViewKernel) {
      fill(any.kernel);
      any.kernel._name = names.insert(name).first->c_str();
      any.kernel._kernel_id = operations;
    }
    if (!views.empty()) queued[queue].push_back(any);
  });
}
}  // namespace

#define TRACEABLE(name)                                                                    \
  Result zelTracer##name##RegisterCallback(Handle, uint32_t when, ze::TracerCallback* f) { \
    return tracing ? 0x78000004 : (callbacks[when][#name] = f, 0);                         \
  }

extern "C" {
int views_on() { return views.size() + tracing + (subscriber != nullptr); }

TRACEABLE(CommandListAppendLaunchKernel)
TRACEABLE(CommandListAppendMemoryCopy)
TRACEABLE(CommandListHostSynchronize)
TRACEABLE(CommandListClose)
TRACEABLE(CommandListDestroy)
TRACEABLE(CommandQueueExecuteCommandLists)
TRACEABLE(CommandQueueSynchronize)
TRACEABLE(CommandQueueDestroy)
Result zeInit(uint32_t) { return started = true, 0; }
Result zeDriverGet(uint32_t* count, Handle*) { return *count = 1, started ? 0 : 0x78000001; }
Result zeDeviceGetSubDevices(Handle, uint32_t* count, Handle*) { return *count = 0; }
Result zeDeviceGet(Handle, uint32_t* count, Handle* devices) {
  if (devices) devices[0] = gpus, devices[1] = gpus + 1;
  return *count = 2, 0;
}
Result zeDeviceGetProperties(Handle, ze::DeviceProperties* properties) {
  properties->type = ze::kDeviceGpu;
  return std::strcpy(properties->name, "Stand-in GPU"), 0;
}
Result zelTracerCreate(const ze::TracerDescription*, Handle* tracer) {
  return *tracer = new bool(false), started ? 0 : 0x78000001;
}
Result zelTracerSetEnabled(Handle tracer, uint8_t enabled) {
  bool& retired = *static_cast<bool*>(tracer);
  if (retired) return 0x78000006;
  retired = tracing && !enabled && in_a_call;
  return tracing = enabled, 0;
}
Result zeCommandListHostSynchronize(Handle list, uint64_t) {
  return traced("CommandListHostSynchronize", list, [&] { finish(list); }), 0;
}
Result zeCommandQueueSynchronize(Handle queue, uint64_t) {
  return traced("CommandQueueSynchronize", queue, [&] { finish(queue); }), 0;
}

pti::Version ptiVersion() { return {uint32_t(major_version), 0, 0}; }
const char* ptiResultTypeToString(Result) { return "PTI_ERROR"; }
Result ptiViewGPULocalAvailable() { return 0; }
uint64_t ptiViewGetTimestamp() { return timestamp(); }
Result ptiViewSetCallbacks(pti::LendBuffer* l, pti::ReceiveBuffer* r) {
  return lend = l, receive = r, 0;
}
Result ptiViewEnable(uint32_t view) { return lend ? (views.insert(view), 0) : 4; }
Result ptiViewDisable(uint32_t view) { return views.erase(view), 0; }
Result ptiCallbackSubscribe(Handle* handle, pti::Callback* callback, void*) {
  return views.empty() ? 8 : (subscriber = callback, *handle = &subscriber, 0);
}
Result ptiCallbackEnableDomain(Handle handle, uint32_t domain, uint32_t enter, uint32_t) {
  if (handle != &subscriber) return 3;
  if (domain != 4) return 2;
  announcing = enter;
  if (on_subscribed) on_subscribed();
  return 0;
}
Result ptiCallbackUnsubscribe(Handle handle) {
  return handle != &subscriber ? 3 : (subscriber = nullptr, announcing = false, 0);
}
Result ptiFlushAllViews() {
  Lock lock(mutex);
  uint8_t* buffer;
  size_t size, used = finished.size() * sizeof(Any);
  lend(&buffer, &size);
  if (used > size) std::abort();
  if (used) std::memcpy(buffer, finished.data(), used);
  finished.clear();
  return receive(buffer, size, used), 0;
}
Result ptiViewGetNextRecord(uint8_t* buffer, size_t used, pti::Record** record) {
  uint8_t* next = *record ? reinterpret_cast<uint8_t*>(*record) + sizeof(Any) : buffer;
  return next >= buffer + used ? 1 : (*record = reinterpret_cast<pti::Record*>(next), 0);
}

// A kernel, or without a name a copy to the GPU, on an immediate list.
void launch(const char* name, int list) {
  append(name ? pti::kViewKernel : pti::kViewCopy, name, handles + list, handles + list);
}
void copy_to_peer(int list) { append(pti::kViewPeerCopy, nullptr, handles + list, handles + list); }
void wait_for(int list) { zeCommandListHostSynchronize(handles + list, UINT64_MAX); }

// A kernel in a regular list, which is then closed and given to the queue.
void submit(const char* name, int queue) {
  Handle list = handles + 6, *lists = &list;
  append(pti::kViewKernel, name, list, handles + queue);
  traced("CommandListClose", list, [] {});
  traced("CommandQueueExecuteCommandLists", handles + queue, [] {}, 1, lists);
}

// PTI takes the records of finished work here too.
void destroy(int handle, int is_queue) {
  traced(is_queue ? "CommandQueueDestroy" : "CommandListDestroy", handles + handle, [&] {
    finish(handles + handle);
    destroyed.insert(handles + handle);
  });
}
}
