#include "core/counter_plan.h"

#include <stdexcept>

#include "core/lifetimes.h"
#include "core/text.h"

namespace gp {

CounterPlan::CounterPlan(std::vector<std::string> counters, std::vector<std::string> details,
                         const gp_options& options)
    : names(std::move(counters)),
      details(std::move(details)),
      launches_of_each_(options.counted_launches),
      filter_(options.wants_kernel) {
  const char* pattern = options.library_kernels ? options.library_kernels : "";
  if (regcomp(&library_kernels_, pattern, REG_EXTENDED | REG_NOSUB) != 0) {
    throw std::runtime_error("The pattern of the libraries' kernels is not valid.");
  }
}

CounterPlan::~CounterPlan() { regfree(&library_kernels_); }

bool CounterPlan::is_librarys(gp_text name) const {
  return regexec(&library_kernels_, text_value(name), 0, nullptr, 0) != REG_NOMATCH;
}

bool CounterPlan::wanted(gp_text name) {
  if (!filter_) return true;
  {
    Lock lock(mutex_);
    if (auto known = wanted_.find(name); known != wanted_.end()) return known->second;
  }
  bool answer = !filter_closed_ && filter_(text_value(name));
  Lock lock(mutex_);
  return wanted_[name] = answer;
}

bool CounterPlan::choose(const gp_kernel& launch, const void* binary) {
  if (!wanted(launch.name)) return false;
  Lock lock(mutex_);
  int64_t& seen = seen_[{launch.name, launch.device, launch.grid_x, launch.grid_y, launch.grid_z,
                         launch.block_x, launch.block_y, launch.block_z, launch.threads,
                         launch.shared_bytes, reinterpret_cast<intptr_t>(binary)}];
  if (launches_of_each_ != 0 && seen >= launches_of_each_) return false;
  ++seen;
  ++chosen_;
  return true;
}

}  // namespace gp
