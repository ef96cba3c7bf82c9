// Asks the kernel what one of this process's threads is doing. That needs no privilege.
#pragma once

#include "core/boundary.h"

namespace gp {

class ThreadProbe {
 public:
  explicit ThreadProbe(int32_t thread);
  ~ThreadProbe();
  ThreadProbe(const ThreadProbe&) = delete;
  ThreadProbe& operator=(const ThreadProbe&) = delete;

  // False only if the thread has certainly not run since this was last asked.
  bool may_have_run();
  gp_host_state state() const;

 private:
  const int32_t thread_;
  int file_;
  // Without /proc's `syscall` file, as under gVisor, the cause of a wait is unknown.
  bool knows_calls_;
  int64_t cpu_ns_ = -1;
};

}  // namespace gp
