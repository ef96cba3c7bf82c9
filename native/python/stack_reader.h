// Turns Python stacks into nodes of the call tree. Each thread that reads them has its own reader.
#pragma once

#include <optional>
#include <vector>

#include "core/lifetimes.h"
#include "python/frames.h"
#include "python/sites.h"
#include "python/watches.h"

namespace gp {

class StackReader {
 public:
  // The calling thread's stack. If a watched file is not on it, it hangs under the stack of the
  // thread that runs that file, or under the line at which that file awaits.
  gp_stack own();
  void prefetch_own() const { py_prefetch(&trail_); }

  // Another thread's stack, which may be changing. It is 0 if it is empty, and none if unreadable.
  std::optional<gp_stack> sample(void* thread);

  // A frame of the profiler's own making, which has no file.
  gp_stack marked(gp_stack parent, gp_marker marker, gp_text text = 0, uint64_t object = 0);

  std::vector<sites::Cause> causes;

 private:
  struct Known {
    uint64_t key;
    gp_stack node;
    uint32_t watched;  // A bit for each of the first watches whose file is on the stack.
  };

  struct Stack : py_stack {
    Stack() : py_stack{} {}
    py_outcome grow();
    std::vector<py_frame> storage;
  };

  void refresh();
  gp_stack own_slowly(void* thread);
  bool walk(py_memory* memory, void* thread, Stack& stack);
  std::optional<Known> interned(py_memory* memory, const Stack& stack, gp_stack parent);
  std::optional<Known> intern_each(py_memory* memory, const Stack& stack, gp_stack parent);
  std::optional<Known> read_changing(void* thread, Stack& stack, gp_stack parent);
  gp_stack grafted(py_memory* memory, void* thread, Known own, bool across_threads);
  std::optional<Known> watched_stack(py_memory* memory, void* thread, const Watch& watch,
                                     gp_stack parent);
  Known& slot(uint64_t key);
  void remember(Known known);

  Watches& published_ = per_process<Watches>();
  uint64_t version_ = 0;
  uint32_t all_watched_ = 0;
  const void* roots_[2] = {};
  // Whole stacks, and single frames beneath a node. It is open-addressed, and never half full.
  std::vector<Known> known_;
  py_trail trail_{};
  size_t known_count_ = 0;
  Stack stack_, other_;
  Watches::List watches_;
  std::unique_ptr<py_memory> memory_;
};

}  // namespace gp
