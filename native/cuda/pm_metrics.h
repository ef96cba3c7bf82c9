// Which of a chip's metrics to sample. PM sampling has one pass, as nothing is replayed.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace gp::cuda {

struct PmMetrics {
  std::vector<std::string> names;      // Ours.
  std::vector<std::string> spellings;  // CUPTI's, in the same order.
  std::vector<std::string> missing;    // The tracks that the chip lacks, or that do not fit.
};

PmMetrics choose_pm_metrics(const std::string& chip, const std::vector<uint8_t>& availability);

}  // namespace gp::cuda
