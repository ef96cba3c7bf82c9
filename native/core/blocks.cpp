#include "core/blocks.h"

#include <sys/mman.h>

#include <array>
#include <atomic>
#include <new>

#include "core/lifetimes.h"

namespace gp::blocks {
namespace {

struct Spares {
  std::array<std::atomic<std::byte*>, 8> slots{};
};

std::byte* map() noexcept {
  void* pages = mmap(nullptr, kBytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  return pages == MAP_FAILED ? nullptr : static_cast<std::byte*>(pages);
}

}  // namespace

std::byte* take() {
  for (auto& slot : per_process<Spares>().slots) {
    if (std::byte* block = slot.exchange(nullptr)) return block;
  }
  if (std::byte* block = map()) return block;
  throw std::bad_alloc();
}

void give_back(std::byte* block) noexcept {
  for (auto& slot : per_process<Spares>().slots) {
    if (std::byte* empty = nullptr; slot.compare_exchange_strong(empty, block)) return;
  }
  munmap(block, kBytes);
}

void restock() noexcept {
  for (auto& slot : per_process<Spares>().slots) {
    if (std::byte* block = slot ? nullptr : map()) give_back(block);
  }
}

}  // namespace gp::blocks
