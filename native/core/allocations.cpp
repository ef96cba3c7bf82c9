#include "core/allocations.h"

#include <algorithm>
#include <unordered_map>

#include "core/host.h"
#include "core/lifetimes.h"
#include "core/records.h"
#include "python/sites.h"

namespace gp::allocations {
namespace {

// Blocks are numbered as a back end in this position would number its calls.
constexpr int64_t kFirstNumber = int64_t{127} << GP_BACKEND_SHIFT;

struct Ledger {
  std::atomic<Wanted> wanted{Wanted::kNone};
  std::mutex mutex;
  std::unordered_map<uint64_t, gp_allocation> live;
  int64_t last_ns = 0, last_number = kFirstNumber;

  static uint64_t key(gp_allocator allocator, uint64_t address) { return address << 3 | allocator; }

  gp_allocation record(const Block& block, gp_change change) {
    last_ns = std::max(now(), last_ns + 1);
    gp_allocation made{last_ns, last_ns, 0, block.address, block.bytes, block.used, block.reserved};
    made.device = static_cast<int16_t>(block.device);
    made.allocator = block.allocator, made.change = change;
    return made;
  }

  // False if its allocation was not recorded.
  bool end(const Block& block, gp_change change) {
    auto found = live.find(key(block.allocator, block.address));
    if (found == live.end()) return false;
    gp_allocation ended = found->second;
    live.erase(found);
    ended.time_ns = record(block, change).time_ns;
    ended.used = block.used, ended.reserved = block.reserved, ended.change = change;
    emit(ended);
    return true;
  }
};

}  // namespace

void serve(Wanted wanted) {
  auto& ledger = per_process<Ledger>();
  Lock lock(ledger.mutex);
  ledger.wanted = wanted;
  if (wanted == Wanted::kNone) ledger.live.clear();
}

Wanted wanted() { return per_process<Ledger>().wanted.load(std::memory_order_relaxed); }

gp_stack site() noexcept { return wanted() == Wanted::kAll ? sites::current() : 0; }

void allocated(const Block& block, gp_stack site) noexcept {
  if (wanted() != Wanted::kAll) return;
  guarded([&] {
    auto& ledger = per_process<Ledger>();
    Lock lock(ledger.mutex);
    if (ledger.wanted != Wanted::kAll) return;
    // A pool takes memory from the driver only to hand out its first piece at once.
    if (block.allocator != GP_BY_CUDA) ledger.end({GP_BY_CUDA, 0, block.address, 0}, GP_POOLED);
    // The address is in use again, so it was freed in a way that is not reported.
    ledger.end({block.allocator, 0, block.address, 0}, GP_FREED);
    gp_allocation made = ledger.record(block, GP_ALLOCATED);
    made.block = ++ledger.last_number, made.site = site;
    ledger.live.emplace(Ledger::key(block.allocator, block.address), made);
    emit(made);
  });
}

void freed(const Block& block) noexcept {
  if (wanted() == Wanted::kNone) return;
  auto& ledger = per_process<Ledger>();
  Lock lock(ledger.mutex);
  if (!ledger.end(block, GP_FREED) && ledger.wanted == Wanted::kAll && block.used >= 0) {
    emit(ledger.record(block, GP_FREED));
  }
}

}  // namespace gp::allocations
