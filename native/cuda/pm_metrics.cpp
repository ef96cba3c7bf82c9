#include "cuda/pm_metrics.h"

#include "cuda/counter_host.h"

namespace gp::cuda {
namespace {

struct Source {
  const char* name;
  std::string spelling;
};

// Each track's sources, the best first. CUPTI 12 has DRAM's traffic only as a share of its peak,
// and on Turing only the controller's figure for that fits one pass.
std::vector<std::vector<Source>> tracks() {
  const std::string share = ".avg.pct_of_peak_sustained_elapsed";
  auto dram = [&](const char* rate, const char* throughput, const std::string& way) {
    return std::vector<Source>{{rate, "dram__bytes_" + way + ".sum.per_second"},
                               {rate, "dram__bytes_op_" + way + ".sum.per_second"},
                               {throughput, "dram__" + way + "_throughput" + share},
                               {throughput, "dramc__" + way + "_throughput" + share}};
  };
  return {{{"sm_active", "sm__cycles_active" + share}},
          {{"tensor_active", "sm__pipe_tensor_cycles_active_realtime" + share},
           {"tensor_active", "sm__pipe_tensor_cycles_active" + share}},
          dram("dram_read", "dram_read_throughput", "read"),
          dram("dram_write", "dram_write_throughput", "write")};
}

}  // namespace

PmMetrics choose_pm_metrics(const std::string& chip, const std::vector<uint8_t>& availability) {
  CounterHost catalogue(CUPTI_PROFILER_TYPE_PM_SAMPLING, chip, availability);
  auto fit = [&](const std::vector<std::string>& spellings) {
    CounterHost trial(CUPTI_PROFILER_TYPE_PM_SAMPLING, chip, availability);
    trial.select(spellings);
    return trial.passes() == 1;
  };
  auto choose = [&](bool trying_each) {
    PmMetrics chosen;
    for (const auto& sources : tracks()) {
      const size_t before = chosen.names.size();
      for (const auto& [name, spelling] : sources) {
        if (catalogue.describe_json(spelling) == "null") continue;
        chosen.spellings.push_back(spelling);
        if (!trying_each || fit(chosen.spellings)) {
          chosen.names.push_back(name);
          break;
        }
        chosen.spellings.pop_back();
      }
      if (chosen.names.size() == before) chosen.missing.push_back(sources.front().name);
    }
    return chosen;
  };
  // A trial is slow, and on most chips the best sources fit together.
  PmMetrics best = choose(false);
  return fit(best.spellings) ? best : choose(true);
}

}  // namespace gp::cuda
