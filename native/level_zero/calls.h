// Level Zero's launches and waits, seen on the calling thread through the loader's tracing layer.
#pragma once

#include <string>
#include <vector>

#include "level_zero/vendor.h"

namespace gp::level_zero::calls {

std::vector<std::string> names();

// The layer runs tracers in the order in which they were enabled. So, enabled after PTI has
// started, ours enters a call just after PTI has told `on_append` the id of its operation.
void set_enabled(bool enabled);
pti::Callback on_append;

// Whether calls become records. Queues are followed either way.
void set_recording(bool recording);

}  // namespace gp::level_zero::calls
