// The answers that need no session. Arguments follow a question, each on its own line.
//
// "driver": its version. "cupti": the path of the copy in use. "devices". "calls".
// "active": the devices that have a context. Asking starts nothing.
// "counters CHIP": the catalogue. "counter CHIP NAME": its row, or null if it cannot be collected.
// "passes CHIP NAME...": how many these counters take together.
// "metrics CHIP": the names that --metrics would sample, and those that it would miss.
// "module KEY PATH": writes a sampled module's cubin there, and says whether it had it.
#pragma once

#include <string>

namespace gp::cuda {

std::string answer(const std::string& question);
int driver_version();

// Each device's chip, and whether its hardware and set-up allow counters, metrics and PC samples.
// This attaches CUPTI.
std::string chips_json();

}  // namespace gp::cuda
