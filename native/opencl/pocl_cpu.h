// PoCL 3's LLVM calls a CPU that is newer than itself, such as AMD's Zen 5, "generic", and then
// refuses that name in every build. Later PoCLs go by the CPU's features, and this does the same.
#pragma once

#include "opencl/driver.h"

namespace gp::opencl {

// Call it before a build. It changes only a device on which no build could succeed.
void name_unknown_cpu(const Driver& driver, cl_program program);

}  // namespace gp::opencl
