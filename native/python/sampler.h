// Samples the Python threads from a thread of its own. It sends no signal and never takes the GIL.
#pragma once

#include <cstdint>

namespace gp::host_sampler {

// Starts it, changes its interval, or with 0 stops it. The sessions' lock is held for these.
void serve(int64_t interval_ns);

// Records the runs of samples that are still open.
void flush();

}  // namespace gp::host_sampler
