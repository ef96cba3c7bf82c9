// The clocks, and the calling thread's id.
#pragma once

#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include <cstdint>

#include "core/lifetimes.h"

namespace gp {

inline int64_t clock_ns(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000LL + time.tv_nsec;
}

inline int64_t now() { return clock_ns(CLOCK_MONOTONIC); }

// The clock that pthread_getcpuclockid gives, for a thread known only by its id.
inline clockid_t cpu_clock_of(pid_t thread) {
  return static_cast<clockid_t>(~static_cast<uint32_t>(thread) << 3 | 6);
}

inline int32_t thread_id() {
  struct Id {
    const int32_t value = static_cast<int32_t>(syscall(SYS_gettid));
  };
  return per_thread<Id>().value;
}

}  // namespace gp
