// The memory that records are written to. Mapping it, unlike malloc, gives it back when freed.
#pragma once

#include <cstddef>

namespace gp::blocks {

inline constexpr size_t kBytes = 256 * 1024;

// A block whose pages are in place. Throws std::bad_alloc.
std::byte* take();
void give_back(std::byte* block) noexcept;

// Readies a few blocks, so that a launching thread need not wait for the system to supply pages.
void restock() noexcept;

}  // namespace gp::blocks
