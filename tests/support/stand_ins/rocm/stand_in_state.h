// The stand-in SDK's contexts and buffers, and the switches with which tests steer it.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "rocm/sdk.h"
#include "stand_in.h"

extern "C" {
int version = 10100, late_start = 0, sees_old_queues = 1, room_for_records = -1;
int hip_functions = 11, sampling_status = 0, sampling_methods = 2;
size_t header_bytes = 0;  // What the real one would keep, and clear at each flush.
int refusals = 0;         // Calls that broke a rule of the SDK's.
int running_contexts = 0, counters_configured = 0, sampling_interval = 0, sampling_method = 0;
const char* image = nullptr;  // The one code object, and the address sampled in it.
uint64_t image_size = 0, sampled_address = 0;
}

namespace stand_in {

using namespace gp::rocm;
using Status = rocprofiler_status_t;
using Lock = std::lock_guard<std::recursive_mutex>;

struct Buffer {
  rocprofiler_buffer_tracing_cb_t receiver;
  void* data;
  std::vector<std::pair<rocprofiler_record_header_t, std::shared_ptr<void>>> records;
  uint64_t dropped = 0;
};

struct Context {
  std::atomic<bool> running{false};
  std::map<uint32_t, std::pair<rocprofiler_callback_tracing_cb_t, std::set<int>>> callbacks;
  std::map<uint32_t, Buffer*> buffers;
  rocprofiler_external_correlation_id_request_cb_t request = nullptr;
  rocprofiler_dispatch_counting_service_cb_t choose_counters = nullptr;
  rocprofiler_dispatch_counting_record_cb_t take_counters = nullptr;
  std::map<uint64_t, Buffer*> sampled;  // By agent.
};

struct State {
  std::recursive_mutex mutex;
  std::mutex queue;  // Held around a dispatch's callbacks, as a real queue's lock is.
  int initialised = 0, owner = 0;
  bool has_runtime = false, came_late = false;
  std::deque<Context> contexts;
  std::deque<Buffer> buffers;
  std::map<uint64_t, std::vector<uint64_t>> configurations;
  std::map<std::string, uint64_t> kernels;
  // Work ends only some flushes after it was queued, so one flush is not a wait.
  std::deque<std::pair<int, std::function<void()>>> queued;
  int flushes = 0;
  std::atomic<uint64_t> last_id{0};
};
State& state = *new State;

const char* const kFunctions[] = {
    "hipGetDevice",  "hipLaunchKernel", "hipGraphLaunch",        "hipMemsetAsync",
    "hipMemcpyHtoD", "hipMemcpyDtoH",   "hipModuleLaunchKernel", "hipDeviceSynchronize",
    "hipSetDevice",  "hipMalloc",       "hipLaunchHostFunc"};
// The last three each need all of the same block.
const char* const kCounters[] = {"", "SQ_WAVES", "VALUBusy", "FETCH_SIZE", "WRITE_SIZE", "TCC_ALL"};
constexpr uint64_t kCpu = 70, kFirstGpu = 72, kHiddenGpu = 71, kLoadBase = 0x7000000;

}  // namespace stand_in
