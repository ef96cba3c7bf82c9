// Knows when cuptiFinalize would break one of the program's graphs.
//
// A graph that was launched with kernel records on, and last with them off, runs code that
// cuptiFinalize frees. Its next launch then fails, and takes the context with it. Another launch
// with records on makes it safe again.
#pragma once

#include <cuda.h>

#include <map>
#include <mutex>

namespace gp::cuda {

class TracedGraphs {
 public:
  // After a launch or an upload. An upload can break a graph as a launch can, but mends none.
  void used(CUgraphExec graph, bool had_records_on, bool was_traced_launch);
  void destroyed(CUgraphExec graph);
  // Without the subscription, any of them may be launched unseen.
  void lose_sight();
  void clear();

  bool any_needs_cupti() const;

 private:
  mutable std::mutex mutex_;
  std::map<CUgraphExec, bool> needs_cupti_;
};

}  // namespace gp::cuda
