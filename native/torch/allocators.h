// Listens to PyTorch's allocators. Each reports every block, with its totals, to one function of
// libc10's, so their calls to that are redirected. Unlike the allocator's own trackers, this can be
// undone, and it leaves the user's memory history alone.
#pragma once

namespace gp::torch {

// See gp_torch_allocations. The caller runs it one at a time.
void listen_to_allocators(bool on, bool on_host);

}  // namespace gp::torch
