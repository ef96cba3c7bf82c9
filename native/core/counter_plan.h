// Which counters a session wants, and on which launches. Measuring is slow, so few are chosen.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "core/boundary.h"

namespace gp {

class CounterPlan {
 public:
  using Filter = int (*)(const char* name);

  CounterPlan(std::vector<std::string> counters, int64_t launches_of_each, Filter filter)
      : names(std::move(counters)), launches_of_each_(launches_of_each), filter_(filter) {}

  // Goes by the kernel's name, device, grid, block, threads and shared memory. The first call for
  // a name may take the GIL, so hold no lock.
  bool choose(const gp_kernel& launch);
  bool wanted(gp_text name);  // The filter's answer alone, with the same need for the GIL.
  int64_t chosen() const { return chosen_; }

  // The filter is not asked again.
  void close() { filter_closed_ = true; }

  const std::vector<std::string> names;

 private:
  const int64_t launches_of_each_;
  const Filter filter_;
  std::mutex mutex_;
  std::map<gp_text, bool> wanted_;
  std::map<std::array<int64_t, 10>, int64_t> seen_;
  std::atomic<int64_t> chosen_{0};
  std::atomic<bool> filter_closed_{false};
};

}  // namespace gp
