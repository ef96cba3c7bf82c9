// The driver and runtime functions that CUPTI can report, and the part that each plays.
#pragma once

#include <cupti.h>

#include <string>
#include <vector>

#include "core/boundary.h"

namespace gp::cuda {

enum class Part : uint8_t {
  kOther,
  kKernelLaunch,
  kGraphLaunch,
  kGraphUpload,
  kTransfer,
  kWait,
  kBeginCapture,
  kEndCapture,
  kPreparesUnrecorded,
};

struct Function {
  std::string name;  // Without CUPTI's version and per-thread-stream suffixes; "" if unused.
  gp_text text = 0;
  Part part = Part::kOther;
};

inline constexpr CUpti_CallbackId kMostIds = 2048;

// By callback id. The list comes from the CUPTI in use, so it has functions newer than our headers.
const std::vector<Function>& functions(CUpti_CallbackDomain domain);

inline constexpr CUpti_CallbackDomain kApiDomains[] = {CUPTI_CB_DOMAIN_DRIVER_API,
                                                       CUPTI_CB_DOMAIN_RUNTIME_API};

}  // namespace gp::cuda
