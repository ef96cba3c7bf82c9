#include "cuda/graph_nodes.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <vector>

#include "core/lifetimes.h"
#include "cuda/libraries.h"
#include "python/call_tree.h"
#include "python/sites.h"

namespace gp::cuda::graph_nodes {
namespace {

// Records may come after their graph is destroyed, so nodes are forgotten by age, half at a time.
constexpr size_t kMostInHalf = 500'000, kMostClones = 10'000;

// Instantiating clones a graph's nodes in order. Just before the node of a child graph, it clones
// that child into a graph with a higher number. The child's nodes then run as further nodes of the
// parent, numbered on from its last, and no callback says so.
//
// That was seen with CUDA 13.0, for children that have no children and were made on the same stack
// as their node, as XLA's are. Any other child leaves all the further nodes unknown.
struct Clone {
  std::vector<gp_stack> own, further;
  bool is_regular = true;
};

struct Stacks {
  std::mutex mutex;
  std::unordered_map<uint64_t, gp_stack> newer, older;
  std::map<uint32_t, Clone> clones;
};

// The number of the graph into which this thread last cloned a node.
struct LastClone {
  uint32_t graph = 0;
};

// An id has the number of its graph above that of the node.
uint32_t graph_of(uint64_t node) { return node >> 32; }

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

void remember_clone(uint64_t node, gp_stack stack) {
  const uint32_t graph = graph_of(node), last = std::exchange(per_thread<LastClone>().graph, graph);
  auto& stacks = per_process<Stacks>();
  Lock lock(stacks.mutex);
  if (stacks.clones.size() >= kMostClones) stacks.clones.erase(stacks.clones.begin());
  Clone& clone = stacks.clones[graph];
  clone.is_regular &= static_cast<uint32_t>(node) == clone.own.size();
  clone.own.push_back(stack);
  if (last <= graph) return;
  const Clone child = std::exchange(stacks.clones[last], {});
  stacks.clones.erase(last);
  auto is_same = [&](gp_stack other) { return other == stack; };
  clone.is_regular &=
      child.further.empty() && std::all_of(child.own.begin(), child.own.end(), is_same);
  clone.further.insert(clone.further.end(), child.own.begin(), child.own.end());
}

}  // namespace

void created(const CUpti_GraphData& graph) {
  const uint64_t node = id_of(graph.node);
  if (!stack_of(node)) remember(node, call_tree::lasting(sites::current()));
}

void cloned(const CUpti_GraphData& graph) {
  const uint64_t node = id_of(graph.node);
  const gp_stack stack = stack_of(id_of(graph.originalNode));
  remember(node, stack);
  remember_clone(node, stack);
}

gp_stack stack_of(uint64_t node) {
  auto& stacks = per_process<Stacks>();
  Lock lock(stacks.mutex);
  for (const auto* half : {&stacks.newer, &stacks.older}) {
    if (auto found = half->find(node); found != half->end()) return found->second;
  }
  auto found = stacks.clones.find(graph_of(node));
  if (found == stacks.clones.end() || !found->second.is_regular) return 0;
  const size_t place = static_cast<uint32_t>(node) - found->second.own.size();
  return place < found->second.further.size() ? found->second.further[place] : 0;
}

}  // namespace gp::cuda::graph_nodes
