// The command queues and immediate command lists that have been given work.
//
// PTI reads a command's times only when it sees a wait succeed, and flushing it reads none. So to
// get the records of queued work, the collector must wait for these itself.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>

#include "level_zero/vendor.h"

namespace gp::level_zero {

// Set while this thread waits for the collector, which is not a call of the user's.
inline thread_local bool waiting_for_collector = false;

class Queues {
 public:
  void add(Handle handle, bool immediate);
  // Call before the queue is destroyed. Returns once no wait of ours uses it.
  void remove(Handle handle);
  void clear();

  // Without `block`, it only looks whether each has finished.
  void synchronize(bool block);

 private:
  struct Queue {
    bool immediate = false, destroyed = false;
    std::shared_mutex in_use;
  };

  std::mutex mutex_;
  std::map<Handle, std::shared_ptr<Queue>> queues_;
};

}  // namespace gp::level_zero
