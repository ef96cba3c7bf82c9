// The GPUs, which the SDK calls agents.
#pragma once

#include <string>
#include <vector>

#include "rocm/sdk.h"

namespace gp::rocm {

struct Gpu {
  rocprofiler_agent_id_t agent;
  std::string name, architecture;
  uint32_t compute_units, wave_size;
  bool visible;
};

// Those that HIP can see come first, so that a position is HIP's number for the device.
const std::vector<Gpu>& gpus();
// The position in gpus(), or -1 for an agent that is no GPU.
int16_t gpu_index(rocprofiler_agent_id_t agent);
std::string devices_json();

}  // namespace gp::rocm
