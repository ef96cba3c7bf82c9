#include "cuda/counter_host.h"

#include <cupti_profiler_target.h>
#include <cupti_target.h>
#include <unistd.h>

#include "core/json.h"
#include "core/text.h"
#include "cuda/libraries.h"

namespace gp::cuda {

// CUPTI asks for these by name alone, which may find none, or those of another version.
static void open_counter_libraries() {
  const std::string& path = cupti().path();
  for (const char* name : {"libnvperf_host.so", "libnvperf_target.so"}) {
    std::string beside = path.substr(0, path.rfind('/') + 1) + name;
    if (access(beside.c_str(), R_OK) == 0) Library{beside};
  }
}

std::string chip_name(int device) {
  if (cupti_version() < kCupti12_6) {
    throw std::runtime_error("This needs CUPTI 12.6 or later, and " + cupti_path() + " is older.");
  }
  open_counter_libraries();
  GP_PARAMETERS(CUpti_Profiler_Initialize_Params, start);
  GP_CUPTI(cuptiProfilerInitialize, &start);
  GP_PARAMETERS(CUpti_Device_GetChipName_Params, chip);
  chip.deviceIndex = static_cast<size_t>(device);
  GP_CUPTI(cuptiDeviceGetChipName, &chip);
  return chip.pChipName;
}

std::vector<uint8_t> range_availability(CUcontext context) {
  GP_PARAMETERS(CUpti_Profiler_GetCounterAvailability_Params, offered);
  offered.ctx = context;
  return availability_image(offered,
                            [&] { GP_CUPTI(cuptiProfilerGetCounterAvailability, &offered); });
}

CounterHost::CounterHost(CUpti_ProfilerType type, const std::string& chip,
                         std::vector<uint8_t> availability)
    : availability_(std::move(availability)) {
  open_counter_libraries();
  GP_PARAMETERS(CUpti_Profiler_Host_Initialize_Params, start);
  start.profilerType = type;
  start.pChipName = chip.c_str();
  start.pCounterAvailabilityImage = availability_.empty() ? nullptr : availability_.data();
  GP_CUPTI(cuptiProfilerHostInitialize, &start);
  host_ = start.pHostObject;
}

CounterHost::~CounterHost() {
  GP_PARAMETERS(CUpti_Profiler_Host_Deinitialize_Params, end);
  end.pHostObject = host_;
  GP_TRY_CUPTI(cuptiProfilerHostDeinitialize, &end);
}

std::string CounterHost::catalogue_json() const {
  constexpr std::pair<CUpti_MetricType, const char*> kSuffixes[] = {
      {CUPTI_METRIC_TYPE_COUNTER, ".sum"},
      {CUPTI_METRIC_TYPE_RATIO, ".ratio"},
      {CUPTI_METRIC_TYPE_THROUGHPUT, ".avg.pct_of_peak_sustained_elapsed"}};
  std::vector<std::string> rows;
  for (auto [type, suffix] : kSuffixes) {
    GP_PARAMETERS(CUpti_Profiler_Host_GetBaseMetrics_Params, list);
    list.pHostObject = host_;
    list.metricType = type;
    GP_CUPTI(cuptiProfilerHostGetBaseMetrics, &list);
    for (const auto& name :
         std::vector<std::string>(list.ppMetricNames, list.ppMetricNames + list.numMetrics)) {
      if (auto row = describe_json(name + suffix); row != "null") rows.push_back(row);
    }
  }
  return json::array(rows);
}

std::string CounterHost::describe_json(const std::string& name) const {
  GP_PARAMETERS(CUpti_Profiler_Host_GetMetricProperties_Params, metric);
  metric.pHostObject = host_;
  metric.pMetricName = name.c_str();
  if (GP_TRY_CUPTI(cuptiProfilerHostGetMetricProperties, &metric) != CUPTI_SUCCESS) return "null";
  auto text = [](const char* given) { return given ? given : ""; };
  return json::strings({name, text(metric.pDimUnit), text(metric.pDescription)});
}

void CounterHost::select(std::vector<std::string> names) {
  names_ = std::move(names);
  for (const auto& name : names_) pointers_.push_back(name.c_str());
  GP_PARAMETERS(CUpti_Profiler_Host_ConfigAddMetrics_Params, add);
  add.pHostObject = host_;
  add.ppMetricNames = pointers_.data();
  add.numMetrics = pointers_.size();
  GP_CUPTI(cuptiProfilerHostConfigAddMetrics, &add);

  GP_PARAMETERS(CUpti_Profiler_Host_GetConfigImageSize_Params, size);
  size.pHostObject = host_;
  GP_CUPTI(cuptiProfilerHostGetConfigImageSize, &size);
  config_.resize(size.configImageSize);
  GP_PARAMETERS(CUpti_Profiler_Host_GetConfigImage_Params, image);
  image.pHostObject = host_;
  image.configImageSize = config_.size();
  image.pConfigImage = config_.data();
  GP_CUPTI(cuptiProfilerHostGetConfigImage, &image);
}

size_t CounterHost::passes() {
  GP_PARAMETERS(CUpti_Profiler_Host_GetNumOfPasses_Params, count);
  count.configImageSize = config_.size();
  count.pConfigImage = config_.data();
  GP_CUPTI(cuptiProfilerHostGetNumOfPasses, &count);
  return count.numOfPasses;
}

std::vector<double> CounterHost::evaluate(const std::vector<uint8_t>& data, size_t range) {
  std::vector<double> values(names_.size());
  GP_PARAMETERS(CUpti_Profiler_Host_EvaluateToGpuValues_Params, sums);
  sums.pHostObject = host_;
  sums.pCounterDataImage = data.data();
  sums.counterDataImageSize = data.size();
  sums.rangeIndex = range;
  sums.ppMetricNames = pointers_.data();
  sums.numMetrics = pointers_.size();
  sums.pMetricValues = values.data();
  GP_CUPTI(cuptiProfilerHostEvaluateToGpuValues, &sums);
  return values;
}

}  // namespace gp::cuda
