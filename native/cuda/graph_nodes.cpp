#include "cuda/graph_nodes.h"

#include <unordered_map>

#include "core/lifetimes.h"
#include "cuda/libraries.h"
#include "python/call_tree.h"
#include "python/sites.h"

namespace gp::cuda::graph_nodes {
namespace {

// Records may come after their graph is destroyed, so nodes are forgotten by age, half at a time.
constexpr size_t kMostInHalf = 500'000;

struct Stacks {
  std::mutex mutex;
  std::unordered_map<uint64_t, gp_stack> newer, older;
};

uint64_t id_of(CUgraphNode node) {
  uint64_t id = 0;
  return node && GP_TRY_CUPTI(cuptiGetGraphNodeId, node, &id) == CUPTI_SUCCESS ? id : 0;
}

void remember(uint64_t node, gp_stack stack) {
  auto& stacks = per_process<Stacks>();
  Lock lock(stacks.mutex);
  if (stacks.newer.size() >= kMostInHalf) stacks.older = std::exchange(stacks.newer, {});
  if (node) stacks.newer[node] = stack;
}

}  // namespace

void created(const CUpti_GraphData& graph) {
  const uint64_t node = id_of(graph.node);
  if (!stack_of(node)) remember(node, call_tree::lasting(sites::current()));
}

void cloned(const CUpti_GraphData& graph) {
  remember(id_of(graph.node), stack_of(id_of(graph.originalNode)));
}

gp_stack stack_of(uint64_t node) {
  auto& stacks = per_process<Stacks>();
  Lock lock(stacks.mutex);
  for (const auto* half : {&stacks.newer, &stacks.older}) {
    if (auto found = half->find(node); found != half->end()) return found->second;
  }
  return 0;
}

}  // namespace gp::cuda::graph_nodes
