// A launch's shape, which a call's arguments and an activity record both give.
#pragma once

#include "core/boundary.h"

namespace gp::cuda {

struct Extent {
  int64_t x, y, z;
};

inline gp_kernel kernel_shaped(Extent grid, Extent block) {
  gp_kernel kernel{};
  kernel.grid_x = static_cast<int32_t>(grid.x);
  kernel.grid_y = static_cast<int32_t>(grid.y);
  kernel.grid_z = static_cast<int32_t>(grid.z);
  kernel.block_x = static_cast<int16_t>(block.x);
  kernel.block_y = static_cast<int16_t>(block.y);
  kernel.block_z = static_cast<int16_t>(block.z);
  kernel.threads = grid.x * grid.y * grid.z * block.x * block.y * block.z;
  return kernel;
}

}  // namespace gp::cuda
