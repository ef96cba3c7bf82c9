// Remembers which call launched each of PTI's operations, until the operation's record comes.
#pragma once

#include <deque>
#include <mutex>
#include <unordered_map>
#include <unordered_set>

#include "core/boundary.h"
#include "level_zero/vendor.h"

namespace gp::level_zero {

struct Launch {
  int64_t correlation = 0;  // 0 if no session was collecting.
  int16_t device = GP_UNKNOWN;
  int32_t stream = 0;
};

// What a record says of where its work came from. Times are the host's.
struct Provenance {
  uint64_t operation;
  Handle queue;
  int64_t appended_ns, submitted_ns;
};

class Launches {
 public:
  void reset();

  void appended(uint64_t operation, int64_t correlation, int16_t device);
  void failed(uint64_t operation);
  void submitted(Handle queue, int64_t correlation, int64_t time_ns);

  // A list is closed each time that it has been built. Taking says whether it was, since the last.
  void closed(Handle list);
  bool take_closed(Handle list);

  // A command's first run belongs to the call that appended it, since runtimes submit commands in
  // batches, some lines later. Any other run belongs to the call that submitted its list.
  Launch take(const Provenance& work);

 private:
  struct Submission {
    int64_t time_ns, correlation;
  };
  int64_t submitter_of(const Provenance& work) const;

  std::mutex mutex_;
  int64_t since_ns_ = 0;
  std::unordered_map<uint64_t, Launch> appended_;
  std::unordered_map<Handle, std::deque<Submission>> submissions_;
  std::unordered_map<Handle, int32_t> streams_;
  std::unordered_set<Handle> closed_;
};

}  // namespace gp::level_zero
