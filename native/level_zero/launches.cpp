#include "level_zero/launches.h"

#include <algorithm>

#include "core/host.h"
#include "core/lifetimes.h"

namespace gp::level_zero {

// Far more than a queue holds unfinished, or than PTI's buffers hold records of.
constexpr size_t kKeptSubmissions = 1 << 17;

void Launches::reset() {
  Lock lock(mutex_);
  since_ns_ = now();
  appended_ = {};
  submissions_ = {};
  closed_ = {};
}

void Launches::appended(uint64_t operation, int64_t correlation, int16_t device) {
  Lock lock(mutex_);
  appended_[operation] = {correlation, device};
}

void Launches::failed(uint64_t operation) {
  Lock lock(mutex_);
  appended_.erase(operation);
}

void Launches::submitted(Handle queue, int64_t correlation, int64_t time_ns) {
  Lock lock(mutex_);
  auto& submissions = submissions_[queue];
  if (submissions.size() == kKeptSubmissions) submissions.pop_front();
  auto place = submissions.end();
  while (place != submissions.begin() && place[-1].time_ns > time_ns) --place;
  submissions.insert(place, {time_ns, correlation});
}

void Launches::closed(Handle list) {
  Lock lock(mutex_);
  closed_.insert(list);
}

bool Launches::take_closed(Handle list) {
  Lock lock(mutex_);
  return closed_.erase(list);
}

Launch Launches::take(const Provenance& work) {
  Lock lock(mutex_);
  Launch launch;
  if (auto first_run = appended_.extract(work.operation)) {
    launch = first_run.mapped();
  } else {
    launch.correlation = submitter_of(work);
  }
  if (launch.correlation == 0) return launch;
  launch.stream = streams_.try_emplace(work.queue, streams_.size()).first->second;
  return launch;
}

// PTI gives a submission no id, but it reads the time just before our own callback does.
int64_t Launches::submitter_of(const Provenance& work) const {
  auto found = submissions_.find(work.queue);
  bool immediate = work.appended_ns == work.submitted_ns;
  if (immediate || work.submitted_ns < since_ns_ || found == submissions_.end()) return 0;
  const auto& all = found->second;
  auto next = std::partition_point(all.begin(), all.end(), [&](const Submission& submission) {
    return submission.time_ns < work.submitted_ns;
  });
  if (next == all.begin()) return next->correlation;
  bool earlier_is_nearer =
      next == all.end() || work.submitted_ns - next[-1].time_ns < next->time_ns - work.submitted_ns;
  return next[earlier_is_nearer ? -1 : 0].correlation;
}

}  // namespace gp::level_zero
