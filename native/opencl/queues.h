// Command queues: giving new ones profiling, and what is known of those in use.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>

#include "opencl/driver.h"

namespace gp::opencl {

// These stand in for the driver's functions for the rest of the process's life, so that a queue
// made between sessions has device times too. The queue still reports the properties asked for.
cl_command_queue create_queue(const Driver& driver, cl_context context, cl_device_id device,
                              cl_command_queue_properties properties, cl_int* status);
cl_command_queue create_queue(const Driver& driver, cl_context context, cl_device_id device,
                              const cl_queue_properties* properties, cl_int* status);
cl_int queue_info(const Driver& driver, cl_command_queue queue, cl_command_queue_info name,
                  size_t size, void* value, size_t* size_out);

// Maps a device's clock to the host's. Each command is stamped as queued at some moment within
// its enqueue call, which bounds the offset; moving it only to stay in bounds follows any drift.
class DeviceClock {
 public:
  void observe(int64_t queued, int64_t call_start_ns, int64_t call_end_ns);
  int64_t offset() const { return offset_.load(std::memory_order_relaxed); }

 private:
  static constexpr int64_t kUnset = INT64_MIN;
  std::atomic<int64_t> offset_{kUnset};
};

// Holds a reference to the queue, so its handle stays valid while commands are pending.
struct Queue {
  Queue(const Driver& driver, cl_command_queue handle);
  ~Queue();
  Queue(const Queue&) = delete;
  Queue& operator=(const Queue&) = delete;

  const Driver& driver;
  const cl_command_queue handle;
  const cl_context context;
  const cl_device_id device;
  const cl_command_queue_properties properties;
  const bool on_cpu, measurable;
  int16_t device_index;
  int32_t stream;
  DeviceClock* clock;
  std::atomic<int64_t> last_end_ns{0};  // Of the commands timed on the host.
  std::atomic<uint64_t> noted_for{0};

  bool has_device_times() const { return properties & CL_QUEUE_PROFILING_ENABLE; }
  bool in_order() const { return !(properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE); }
};

// Null if the handle is not a valid queue.
std::shared_ptr<Queue> find_queue(const Driver& driver, cl_command_queue handle);
// Starts stream numbers from 0 again.
void forget_queues();

}  // namespace gp::opencl
