// Observes PyTorch's operators through its RecordFunction callbacks. Dynamo cannot see these, they
// need neither CUPTI nor NVTX, and they are the same in every build of PyTorch.
#pragma once

#include <string>

namespace gp::torch {

// See gp_torch_probe and gp_torch_observe. The caller runs them one at a time.
void probe(const std::string& library, void (*send)());
void observe(bool links, bool records);

}  // namespace gp::torch
