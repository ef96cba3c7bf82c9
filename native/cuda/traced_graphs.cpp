#include "cuda/traced_graphs.h"

#include <algorithm>

#include "core/lifetimes.h"

namespace gp::cuda {

void TracedGraphs::used(CUgraphExec graph, bool had_records_on, bool was_traced_launch) {
  Lock lock(mutex_);
  if (had_records_on || needs_cupti_.count(graph)) needs_cupti_[graph] = !was_traced_launch;
}

void TracedGraphs::destroyed(CUgraphExec graph) {
  Lock lock(mutex_);
  needs_cupti_.erase(graph);
}

void TracedGraphs::lose_sight() {
  Lock lock(mutex_);
  for (auto& entry : needs_cupti_) entry.second = true;
}

void TracedGraphs::clear() {
  Lock lock(mutex_);
  needs_cupti_.clear();
}

bool TracedGraphs::any_needs_cupti() const {
  Lock lock(mutex_);
  return std::any_of(needs_cupti_.begin(), needs_cupti_.end(),
                     [](const auto& entry) { return entry.second; });
}

}  // namespace gp::cuda
