#include "opencl/queues.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <set>
#include <vector>

#include "core/lifetimes.h"
#include "core/records.h"
#include "opencl/platforms.h"

namespace gp::opencl {
namespace {

constexpr cl_command_queue_properties kProfiling = CL_QUEUE_PROFILING_ENABLE;

struct Queues {
  struct Seen {
    int32_t stream;
    std::weak_ptr<Queue> queue;
  };
  struct Device {
    int16_t index;
    DeviceClock clock;
  };

  std::mutex mutex;
  std::set<cl_command_queue> given_profiling;
  std::map<cl_command_queue, Seen> seen;
  std::map<cl_device_id, std::unique_ptr<Device>> devices;
  int32_t streams = 0;
};

// `create(true)` adds profiling. If the driver refuses that, the user gets what they asked for.
template <class Create>
cl_command_queue create_with_profiling(bool asked_for_it, Create create) {
  cl_command_queue queue = asked_for_it ? nullptr : create(true);
  bool given = queue != nullptr;
  if (!given) queue = create(false);
  guarded([&] {
    auto& queues = per_process<Queues>();
    Lock lock(queues.mutex);
    // The handle may be that of a queue that is gone.
    queues.seen.erase(queue);
    queues.given_profiling.erase(queue);
    if (given) queues.given_profiling.insert(queue);
  });
  return queue;
}

}  // namespace

cl_command_queue create_queue(const Driver& driver, cl_context context, cl_device_id device,
                              cl_command_queue_properties properties, cl_int* status) {
  return create_with_profiling(properties & kProfiling, [&](bool add) {
    return driver.call<Fn::clCreateCommandQueue>(context, device,
                                                 properties | (add ? kProfiling : 0), status);
  });
}

cl_command_queue create_queue(const Driver& driver, cl_context context, cl_device_id device,
                              const cl_queue_properties* properties, cl_int* status) {
  std::array<cl_queue_properties, 33> changed{CL_QUEUE_PROPERTIES, kProfiling};
  size_t size = 2;
  bool leave_alone = false;
  for (auto* pair = properties; pair && pair[0] && !leave_alone; pair += 2) {
    if (pair[0] == CL_QUEUE_PROPERTIES) {
      changed[1] |= pair[1];
      leave_alone = pair[1] & (kProfiling | CL_QUEUE_ON_DEVICE);
    } else {
      size = std::copy_n(pair, 2, changed.data() + size) - changed.data();
      leave_alone = size + 1 == changed.size();
    }
  }
  return create_with_profiling(leave_alone, [&](bool add) {
    return driver.call<Fn::clCreateCommandQueueWithProperties>(
        context, device, add ? changed.data() : properties, status);
  });
}

cl_int queue_info(const Driver& driver, cl_command_queue queue, cl_command_queue_info name,
                  size_t size, void* value, size_t* size_out) {
  cl_int status = driver.call<Fn::clGetCommandQueueInfo>(queue, name, size, value, size_out);
  if (status != CL_SUCCESS || name != CL_QUEUE_PROPERTIES || !value) return status;
  auto& queues = per_process<Queues>();
  Lock lock(queues.mutex);
  if (queues.given_profiling.count(queue)) {
    *static_cast<cl_command_queue_properties*>(value) &= ~kProfiling;
  }
  return status;
}

void DeviceClock::observe(int64_t queued, int64_t call_start_ns, int64_t call_end_ns) {
  int64_t old = offset(), bounded = std::clamp(old, call_start_ns - queued, call_end_ns - queued);
  if (bounded != old) offset_.store(bounded, std::memory_order_relaxed);
}

Queue::Queue(const Driver& owner, cl_command_queue queue)
    : driver(owner),
      handle(queue),
      context(owner.info<Fn::clGetCommandQueueInfo, cl_context>(nullptr, queue, CL_QUEUE_CONTEXT)),
      device(owner.info<Fn::clGetCommandQueueInfo, cl_device_id>(nullptr, queue, CL_QUEUE_DEVICE)),
      properties(owner.info<Fn::clGetCommandQueueInfo, cl_command_queue_properties>(
          0, queue, CL_QUEUE_PROPERTIES)),
      on_cpu(owner.info<Fn::clGetDeviceInfo, cl_device_type>(0, device, CL_DEVICE_TYPE) &
             CL_DEVICE_TYPE_CPU),
      measurable(on_cpu && is_pocl(owner, device)) {
  driver.call<Fn::clRetainCommandQueue>(handle);
}

Queue::~Queue() { driver.call<Fn::clReleaseCommandQueue>(handle); }

std::shared_ptr<Queue> find_queue(const Driver& driver, cl_command_queue handle) {
  auto& queues = per_process<Queues>();
  Lock lock(queues.mutex);
  auto [seen, is_new] = queues.seen.try_emplace(handle, Queues::Seen{queues.streams, {}});
  queues.streams += is_new;
  if (auto queue = seen->second.queue.lock()) return queue;

  auto queue = std::make_shared<Queue>(driver, handle);
  if (!queue->device) return nullptr;
  auto& device = queues.devices[queue->device];
  if (!device) {
    device.reset(new Queues::Device{static_cast<int16_t>(device_index(driver, queue->device)), {}});
  }
  queue->device_index = device->index;
  queue->clock = &device->clock;
  queue->stream = seen->second.stream;
  seen->second.queue = queue;
  return queue;
}

void forget_queues() {
  auto& queues = per_process<Queues>();
  Lock lock(queues.mutex);
  queues.seen.clear();
  queues.streams = 0;
}

}  // namespace gp::opencl
