#include "python/call_tree.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <vector>

#include "core/lifetimes.h"
#include "core/records.h"

namespace gp::call_tree {
namespace {

// Recursion that branches on several lines has a path for nearly every sample.
constexpr size_t kMostNodes = 500'000;

struct Tree {
  std::mutex mutex;
  gp_stack first = 1;
  uint64_t told_full = 0;
  std::vector<gp_frame> nodes;
  std::map<std::tuple<gp_stack, gp_text, gp_text, int32_t>, gp_stack> ids;
};

}  // namespace

gp_stack child(gp_stack parent, gp_text function, gp_text file, int32_t line) {
  auto& tree = per_process<Tree>();
  Lock lock(tree.mutex);
  if (parent && parent < tree.first) return parent;  // The tree was cleared under the caller.
  auto key = std::make_tuple(parent, function, file, line);
  if (auto found = tree.ids.find(key); found != tree.ids.end()) return found->second;
  if (tree.nodes.size() < kMostNodes) {
    gp_stack id = tree.first + static_cast<gp_stack>(tree.nodes.size());
    tree.nodes.push_back({id, parent, function, file, line});
    return tree.ids[key] = id;
  }
  if (uint64_t audience = current_audience(); std::exchange(tree.told_full, audience) != audience) {
    note(
        "The call tree is full, so new Python stacks end at their deepest known frame, and may "
        "lack "
        "their line. Sample less often, with --host 10ms.");
  }
  return parent;
}

size_t copy(gp_frame* out, size_t capacity) {
  auto& tree = per_process<Tree>();
  Lock lock(tree.mutex);
  std::copy_n(tree.nodes.begin(), std::min(capacity, tree.nodes.size()), out);
  return tree.nodes.size();
}

void clear() {
  auto& tree = per_process<Tree>();
  Lock lock(tree.mutex);
  tree.first += static_cast<gp_stack>(tree.nodes.size());
  std::vector<gp_frame>().swap(tree.nodes);
  tree.ids.clear();
}

}  // namespace gp::call_tree
