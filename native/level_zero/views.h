// PTI's records of kernels, copies and fills.
#pragma once

namespace gp::level_zero::views {

// Takes PTI's buffer callbacks, of which it has one pair for the whole process.
void enable();
void disable();
// Emits the records that PTI has made so far.
void flush();

}  // namespace gp::level_zero::views
