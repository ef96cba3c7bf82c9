// Counts the records that the SDK still owes. Waiting for those, rather than calling HIP to
// synchronise, touches no device that the user did not, and breaks no graph capture.
#pragma once

#include <cstdint>
#include <functional>

namespace gp::rocm::backlog {

// Names the wait that will cover a record, so that a wait ends though other threads go on.
using Batch = uint8_t;

// Expects a record in the newest batch, or in one that the caller already has a record in.
Batch expect();
void expect(Batch batch);
void settle(Batch batch);
void write_off(int64_t records);  // For records that the SDK dropped.

// Waits for all that has been expected so far. `flush` makes the SDK hand over what it has.
void wait(const std::function<void()>& flush);

}  // namespace gp::rocm::backlog
