// Turns the beginnings and ends that XPTI reports into calls.
#pragma once

#include "core/backend.h"
#include "sycl/xpti.h"

namespace gp::sycl {

void record_calls(const Demand& demand);

// Waits until the runtime has passed on the device work that it holds back behind host tasks.
// Returns how many tasks it still held when it stopped making progress.
size_t await_held_tasks();

// For the stream of tasks, waits and barriers.
xpti::Callback on_runtime_event;

void on_function(gp_layer layer, uint16_t point, const void* data) noexcept;

template <gp_layer Layer>
void on_call(uint16_t point, xpti::Event*, xpti::Event*, uint64_t, const void* data) {
  on_function(Layer, point, data);
}

}  // namespace gp::sycl
