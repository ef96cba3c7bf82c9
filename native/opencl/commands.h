// Follows enqueued commands until they finish, and emits their records.
#pragma once

#include <optional>
#include <vector>

#include "core/boundary.h"
#include "opencl/counting.h"
#include "opencl/queues.h"

namespace gp::opencl {

struct WaitList {
  cl_uint size;
  const cl_event* events;
};

// For queues that have no device times.
struct HostTimes {
  std::atomic<int64_t> start_ns{0}, end_ns{0};
};

// One command, from just before its enqueue call.
class Command {
 public:
  // Adds to the wait list if the command is to be timed on the host.
  Command(const Driver& driver, cl_command_queue queue, bool blocking, WaitList& waits) noexcept;
  ~Command();
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;

  // Null if the command cannot be followed.
  const Queue* queue() const { return queue_.get(); }

  // Replaces the wait list if the kernel is chosen for counters.
  void measure(const gp_kernel& launch, WaitList& waits);

  // Has the device sampled, and remembers the kernel's source.
  void sample(cl_kernel kernel);

  // Takes over one reference to the event. The record is a gp_kernel or a gp_transfer.
  template <class Work>
  void follow(cl_event event, const gp_call& call, const Work& record);

 private:
  std::shared_ptr<Queue> queue_;
  std::atomic<uint64_t>* enqueuing_ = nullptr;
  bool blocking_, awaits_user_ = false;
  std::optional<gp_text> source_;
  cl_event gate_ = nullptr;
  std::vector<cl_event> gated_waits_;
  std::shared_ptr<Measurement> measurement_;
};

// Waits for the commands enqueued before now, unless they wait for the user's code in turn.
void finish_commands();
// Emits the records of the commands that have finished.
void harvest_commands();
// Lets go of every event and queue.
void abandon_commands();

}  // namespace gp::opencl
