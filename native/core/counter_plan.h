// Which counters a session wants, and on which launches. Measuring is slow, so few are chosen.
#pragma once

#include <regex.h>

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
  CounterPlan(std::vector<std::string> counters, std::vector<std::string> details,
              const gp_options& options);
  ~CounterPlan();

  // Goes by the kernel's name, device, grid, block, threads and shared memory, and by its binary's
  // handle if there is one. The first call for a name may take the GIL, so hold no lock.
  bool choose(const gp_kernel& launch, const void* binary = nullptr);
  bool is_librarys(gp_text name) const;
  // Whether a kernel gets the details too. Nobody can act on those of a library's.
  bool wants_details(gp_text name) const { return !details.empty() && !is_librarys(name); }
  bool wanted(gp_text name);  // The filter's answer alone, with the same need for the GIL.
  int64_t chosen() const { return chosen_; }

  // The filter is not asked again.
  void close() { filter_closed_ = true; }

  const std::vector<std::string> names, details;

 private:
  const int64_t launches_of_each_;
  const gp_kernel_filter filter_;
  regex_t library_kernels_;
  std::mutex mutex_;
  std::map<gp_text, bool> wanted_;
  std::map<std::array<int64_t, 11>, int64_t> seen_;
  std::atomic<int64_t> chosen_{0};
  std::atomic<bool> filter_closed_{false};
};

}  // namespace gp
