// Waits for what another thread does, where that thread is too hot to signal it.
#pragma once

#include <chrono>
#include <cstdint>
#include <thread>

#include "core/host.h"

namespace gp {

// Bounded, because the other thread may in turn be waiting for something that this one holds up.
template <class Condition>
void wait_until(Condition condition, int64_t most_ns) {
  if (condition()) return;
  for (const int64_t deadline = now() + most_ns; now() < deadline;) {
    std::this_thread::sleep_for(std::chrono::microseconds(50));
    if (condition()) return;
  }
}

}  // namespace gp
