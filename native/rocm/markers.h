// ROCTx ranges and marks.
#pragma once

#include "rocm/library.h"

namespace gp::rocm::markers {

void configure(Context& context);
// For when the context stops, after which the ends of the open ranges go unseen.
void forget_open_ranges();

}  // namespace gp::rocm::markers
