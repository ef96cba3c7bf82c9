// The binaries and kernels that the runtime has loaded. The SDK announces each only once, so
// they are followed between sessions too.
#pragma once

#include <string>

#include "core/boundary.h"
#include "rocm/library.h"

namespace gp::rocm::code_objects {

// `keep_images` is for sampling: the runtime may free a binary that it has loaded from memory.
void configure(Context& context, bool keep_images);

// All of a kernel's record but its times and origin.
gp_kernel describe(const rocprofiler_kernel_dispatch_info_t& dispatch);

// HIP does some copies and all fills with kernels of its own.
enum class Purpose { kUser, kCopy, kFill, kRuntime };
Purpose purpose_of(gp_text kernel);

// What to add to an offset in a loaded binary to get an address in its file.
int64_t first_address(uint64_t code_object);
// A URI for the binary, or "" if it is unknown. One that was kept is first written to `spare`.
std::string locate(uint64_t code_object, const std::string& spare);

}  // namespace gp::rocm::code_objects
