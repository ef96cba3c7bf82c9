// Records the blocks of device memory that any allocator hands out and takes back.
#pragma once

#include "core/boundary.h"

namespace gp::allocations {

// While all sessions are paused, only the ends of the blocks already recorded are wanted.
enum class Wanted { kNone, kEnds, kAll };

void serve(Wanted wanted);
Wanted wanted();

struct Block {
  gp_allocator allocator;
  int device;
  int64_t address, bytes;
  int64_t used = GP_UNKNOWN, reserved = GP_UNKNOWN;
};

// The calling thread's stack, if it is wanted.
gp_stack site() noexcept;
void allocated(const Block& block, gp_stack site) noexcept;
// Its device and bytes need not be known.
void freed(const Block& block) noexcept;

}  // namespace gp::allocations
