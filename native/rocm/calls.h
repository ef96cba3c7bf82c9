// HIP calls. They come by callback, as only the calling thread can tell its Python line.
#pragma once

#include "core/backend.h"
#include "rocm/backlog.h"
#include "rocm/library.h"

namespace gp::rocm::calls {

enum class Kind : uint8_t { kOther, kKernel, kGraph, kTransfer, kBlockingCopy, kWait };

inline bool launches_kernels(Kind kind) { return kind == Kind::kKernel || kind == Kind::kGraph; }

struct Call {
  gp_call record;
  Kind kind;
  bool recorded;
  backlog::Batch batch;  // One that launches kernels holds this open until it returns.
  uint32_t graph;        // 0 unless it launches one.
};

// Launches and waits go in one context and all else in the other, so that calls which no session
// lists do not pass through the SDK's callbacks. `late` is whether HIP started before the SDK.
void configure(Context& launches, Context& others, bool late);
std::vector<std::string> names();

// On turning off, returns once the recorded launches have reached their queues.
void serve(const Demand& demand);
bool recording();

// The call that this thread is inside, or null; and the stream that the call is for.
Call* current();
uint32_t current_stream();  // Always 0 without knows_streams().
bool knows_streams();

}  // namespace gp::rocm::calls
