// Our life as one of the SDK's tools. The SDK configures its tools once, when the first runtime
// starts, and after that a tool can only turn on and off what it set up then.
#pragma once

#include "core/backend.h"

namespace gp::rocm {

inline constexpr const char* kLoadFirst =
    "Restart Python, and run %load_ext gpuprof_nb before importing anything that uses the GPU.";

namespace tool {

// Has the SDK at this path configure us when a runtime starts, or now if one has.
void enlist(const std::string& path);
// Asks for "counters", "pc" or "pc:INTERVAL" to be set up too, if that is not too late.
void reserve(const std::string& mode);

struct Status {
  bool configured, late;
  std::string reserved;  // Once configured: "counters", "pc" or "".
  std::string obstacle, reserve_failure;
};
Status status();

void set_attached(bool attached);
void serve(const Demand& demand);
// Whether the SDK has buffers for us, and the threads to empty them.
bool active();
// The SDK's threads do not survive a fork, so a child would hang once a buffer was full.
void withdraw_from_child();

}  // namespace tool
}  // namespace gp::rocm
