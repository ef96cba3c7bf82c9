// PoCL 3's LLVM misnames a CPU that is newer than itself. It calls AMD's Zen 5 "generic", and then
// refuses that name in every build. It takes Zen 4 for Zen 3, and then passes wide vectors wrongly
// to its AVX-512 built-ins, which crash. Later PoCLs go by the CPU's features, and so does this.
#pragma once

#include "opencl/driver.h"

namespace gp::opencl {

// Call it before a build. It changes only a device with one of those faults.
void name_unknown_cpu(const Driver& driver, cl_program program);

}  // namespace gp::opencl
