#include "python/call_tree.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "core/lifetimes.h"
#include "core/records.h"

namespace gp::call_tree {
namespace {

// Recursion that branches on several lines has a path for nearly every sample.
constexpr size_t kMostNodes = 500'000;

struct Nodes {
  gp_stack first;
  std::vector<gp_frame> frames{};
  std::map<std::tuple<gp_stack, gp_text, gp_text, int32_t, uint64_t>, gp_stack> ids{};

  // 0 if there is no room.
  gp_stack add(gp_frame frame) {
    auto key = std::make_tuple(frame.parent, frame.function, frame.file, frame.line, frame.object);
    if (auto found = ids.find(key); found != ids.end()) return found->second;
    if (frames.size() >= kMostNodes) return 0;
    frame.id = first + static_cast<gp_stack>(frames.size());
    frames.push_back(frame);
    return ids[key] = frame.id;
  }
};

struct Tree {
  std::mutex mutex;
  uint64_t told_full = 0;
  Nodes passing{1}, lasting{GP_FIRST_LASTING};
  std::unordered_map<gp_stack, gp_stack> copies;

  gp_stack copy_of(gp_stack stack) {
    std::vector<gp_frame> path;
    for (; stack >= passing.first && !copies.count(stack); stack = path.back().parent) {
      path.push_back(passing.frames.at(stack - passing.first));
    }
    gp_stack copy = stack >= passing.first ? copies[stack] : 0;
    for (auto frame = path.rbegin(); frame != path.rend(); ++frame) {
      frame->parent = copy;
      if (!frame->file && frame->line == GP_BACKWARD_OF) frame->object = copy_of(frame->object);
      if (!(copy = lasting.add(*frame))) return 0;
      copies[frame->id] = copy;
    }
    return copy;
  }
};

}  // namespace

gp_stack child(gp_stack parent, gp_text function, gp_text file, int32_t line, uint64_t object) {
  auto& tree = per_process<Tree>();
  Lock lock(tree.mutex);
  if (parent && parent < tree.passing.first) return parent;  // It was cleared under the caller.
  if (gp_stack id = tree.passing.add({0, parent, function, file, line, object})) return id;
  if (uint64_t audience = current_audience(); std::exchange(tree.told_full, audience) != audience) {
    note(
        "The call tree is full, so new Python stacks end at their deepest known frame, and may "
        "lack their line. Sample less often, with --host 10ms.");
  }
  return parent;
}

gp_stack lasting(gp_stack stack) {
  auto& tree = per_process<Tree>();
  Lock lock(tree.mutex);
  return tree.copy_of(stack);
}

size_t copy(gp_frame* out, size_t capacity) {
  auto& tree = per_process<Tree>();
  Lock lock(tree.mutex);
  for (const Nodes* nodes : {&tree.passing, &tree.lasting}) {
    size_t count = std::min(capacity, nodes->frames.size());
    out = std::copy_n(nodes->frames.begin(), count, out);
    capacity -= count;
  }
  return tree.passing.frames.size() + tree.lasting.frames.size();
}

void clear() {
  auto& tree = per_process<Tree>();
  Lock lock(tree.mutex);
  tree.passing = {tree.passing.first + static_cast<gp_stack>(tree.passing.frames.size())};
  tree.copies = {};
}

}  // namespace gp::call_tree
