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

namespace {
union Any {
  pti::Record base;
  pti::Kernel kernel;
  pti::Copy copy;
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
char gpus[2];
const int overwrites = setenv("XPTI_SUBSCRIBERS", "libpti_view.so", 1);

template <class Body>
void traced(const char* name, Handle first, Body body) {
  Handle* arguments[] = {&first};
  if (tracing) callbacks[0].at(name)(arguments, 0, nullptr, nullptr);
  body();
  if (tracing) callbacks[1].at(name)(arguments, 0, nullptr, nullptr);
}
}  // namespace

#define TRACEABLE(name)                                                                    \
  Result zelTracer##name##RegisterCallback(Handle, uint32_t when, ze::TracerCallback* f) { \
    return tracing ? 0x78000004 : (callbacks[when][#name] = f, 0);                         \
  }

extern "C" {
int major_version = 1, untimed = 0;
int views_on() { return views.size() + tracing + (subscriber != nullptr); }

TRACEABLE(CommandListAppendLaunchKernel)
TRACEABLE(CommandListAppendMemoryCopy)
TRACEABLE(CommandListHostSynchronize)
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
Result zelTracerCreate(const ze::TracerDescription*, Handle*) { return started ? 0 : 0x78000001; }
Result zelTracerSetEnabled(Handle, uint8_t enabled) { return tracing = enabled, 0; }
Result zeCommandListHostSynchronize(Handle list, uint64_t) {
  traced("CommandListHostSynchronize", list, [&] {
    Lock lock(mutex);
    for (const Any& record : queued[list]) {
      if (views.count(record.base._view_kind)) finished.push_back(record);
    }
    queued.erase(list);
  });
  return 0;
}

pti::Version ptiVersion() { return {uint32_t(major_version), 0, 0}; }
const char* ptiResultTypeToString(Result) { return "PTI_ERROR"; }
Result ptiViewGPULocalAvailable() { return 0; }
uint64_t ptiViewGetTimestamp() {
  timespec time;
  clock_gettime(CLOCK_REALTIME, &time);
  return time.tv_sec * 1'000'000'000ULL + time.tv_nsec;
}
Result ptiViewSetCallbacks(pti::LendBuffer* l, pti::ReceiveBuffer* r) {
  return lend = l, receive = r, 0;
}
Result ptiViewEnable(uint32_t view) { return lend ? (views.insert(view), 0) : 4; }
Result ptiViewDisable(uint32_t view) { return views.erase(view), 0; }
Result ptiCallbackSubscribe(Handle* handle, pti::Callback* callback, void*) {
  return views.empty() ? 8 : (subscriber = callback, *handle = &subscriber, 0);
}
Result ptiCallbackEnableDomain(Handle handle, uint32_t domain, uint32_t enter, uint32_t) {
  return handle != &subscriber ? 3 : domain != 4 ? 2 : (announcing = enter, 0);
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

// A kernel, or without a name a copy to the GPU, on the GPU's immediate list. It lasts 1 µs.
void launch(const char* name, int gpu) {
  Lock lock(mutex);
  Handle list = gpus + gpu;
  pti::Operation operation{name ? pti::kOperationKernel : pti::kOperationMemory, ++operations};
  pti::Appended appended{4, pti::kListImmediate, list, list, list, 1, 0, 0, 1, &operation};
  if (announcing) subscriber(4, 1, 0, nullptr, &appended, nullptr, nullptr);
  traced(name ? "CommandListAppendLaunchKernel" : "CommandListAppendMemoryCopy", list, [&] {
    Any any;
    std::memset(&any, 0, sizeof any);
    auto fill = [&](auto& record) {
      uint64_t time = record._append_timestamp = record._submit_timestamp = ptiViewGetTimestamp();
      record._start_timestamp = untimed ? time : time + 1'000'000;
      record._end_timestamp = untimed ? time : time + 1'001'000;
      record._queue_handle = list;
    };
    any.base._view_kind = name ? pti::kViewKernel : pti::kViewCopy;
    if (name) {
      fill(any.kernel);
      any.kernel._name = names.insert(name).first->c_str();
      any.kernel._kernel_id = operations;
    } else {
      fill(any.copy);
      any.copy._mem_dst = pti::kMemoryDevice;
      any.copy._mem_op_id = operations;
      any.copy._bytes = 64;
    }
    if (!views.empty()) queued[list].push_back(any);
  });
}
void wait_for(int gpu) { zeCommandListHostSynchronize(gpus + gpu, UINT64_MAX); }
}
