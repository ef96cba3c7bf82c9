#include "level_zero/queues.h"

#include "core/lifetimes.h"
#include "core/records.h"
#include "level_zero/libraries.h"

namespace gp::level_zero {

void Queues::add(Handle handle, bool immediate) {
  Lock lock(mutex_);
  if (queues_.count(handle)) return;
  queues_.emplace(handle, std::make_shared<Queue>()).first->second->immediate = immediate;
}

void Queues::remove(Handle handle) {
  auto removed = (Lock(mutex_), queues_.extract(handle));
  if (!removed) return;
  std::unique_lock unused(removed.mapped()->in_use);
  removed.mapped()->destroyed = true;
}

void Queues::clear() {
  Lock lock(mutex_);
  queues_.clear();
}

void Queues::synchronize(bool block) {
  uint64_t timeout = block ? UINT64_MAX : 0;
  auto queues = (Lock(mutex_), queues_);
  waiting_for_collector = true;
  for (const auto& entry : queues) {
    guarded([&] {
      std::shared_lock in_use(entry.second->in_use);
      if (entry.second->destroyed) return;
      Result result = entry.second->immediate
                          ? GP_TRY_ZE(zeCommandListHostSynchronize, entry.first, timeout)
                          : GP_TRY_ZE(zeCommandQueueSynchronize, entry.first, timeout);
      if (result != ze::kNotReady) check_ze(result, "Waiting for the Intel GPU");
    });
  }
  waiting_for_collector = false;
}

}  // namespace gp::level_zero
