#include "cuda/sass_metrics.h"

#include <cupti_sass_metrics.h>

#include <algorithm>
#include <set>
#include <vector>

#include "core/backend.h"
#include "core/lifetimes.h"
#include "core/records.h"
#include "core/text.h"
#include "cuda/counter_host.h"
#include "cuda/libraries.h"
#include "cuda/modules.h"

namespace gp::cuda {
namespace {

// The range profiler has no such metric.
constexpr const char* kIdealSectors = "smsp__sass_sectors_mem_global_ideal";

struct ConfiguredDevices {
  std::set<int> indices;
};

}  // namespace

bool SassMetrics::are_wanted(const CounterPlan& plan) {
  return std::count(plan.names.begin(), plan.names.end(), kIdealSectors) > 0;
}

SassMetrics::SassMetrics(const CounterPlan& plan, CUcontext context, int device)
    : context_(context) {
  const std::string chip = chip_name(device);
  std::vector<CUpti_SassMetrics_Config> configs;
  for (const std::string& name : plan.names) {
    GP_PARAMETERS(CUpti_SassMetrics_GetProperties_Params, found);
    found.pChipName = chip.c_str();
    found.pMetricName = name.c_str();
    GP_CUPTI(cuptiSassMetricsGetProperties, &found);
    names_[found.metric.metricId] = intern(name);
    configs.push_back({found.metric.metricId, CUPTI_SASS_METRICS_OUTPUT_GRANULARITY_GPU});
  }
  // CUPTI 13.0 refuses a device's second configuration even after the first is unset. So the first
  // stays. After cuptiFinalize, enabling works only once this call has been made, refused or not.
  GP_PARAMETERS(CUpti_SassMetricsSetConfig_Params, config);
  config.numOfMetricConfig = configs.size();
  config.pConfigs = configs.data();
  config.deviceIndex = static_cast<uint32_t>(device);
  const CUptiResult status = GP_TRY_CUPTI(cuptiSassMetricsSetConfig, &config);
  if (auto& configured = per_process<ConfiguredDevices>().indices; !configured.count(device)) {
    check(status, "cuptiSassMetricsSetConfig");
    configured.insert(device);
  }
  GP_PARAMETERS(CUpti_SassMetricsEnable_Params, enable);
  enable.ctx = context;
  enable.enableLazyPatching = 1;
  GP_CUPTI(cuptiSassMetricsEnable, &enable);
}

SassMetrics::~SassMetrics() {
  GP_PARAMETERS(CUpti_SassMetricsDisable_Params, disable);
  disable.ctx = context_;
  GP_TRY_CUPTI(cuptiSassMetricsDisable, &disable);
}

bool SassMetrics::emit_for(const gp_kernel& kernel) {
  GP_PARAMETERS(CUpti_SassMetricsGetDataProperties_Params, size);
  size.ctx = context_;
  GP_CUPTI(cuptiSassMetricsGetDataProperties, &size);
  std::vector<CUpti_SassMetrics_Data> records(size.numOfPatchedInstructionRecords);
  std::vector<CUpti_SassMetrics_InstanceValue> values(records.size() * size.numOfInstances);
  if (values.empty()) records.clear();
  for (size_t i = 0; i < records.size(); ++i) {
    records[i].structSize = sizeof records[i];
    records[i].pInstanceValues = &values[i * size.numOfInstances];
  }
  GP_PARAMETERS(CUpti_SassMetricsFlushData_Params, flush);
  flush.ctx = context_;
  flush.numOfPatchedInstructionRecords = records.size();
  flush.numOfInstances = size.numOfInstances;
  flush.pMetricsData = records.data();
  if (!records.empty()) GP_CUPTI(cuptiSassMetricsFlushData, &flush);

  std::map<gp_text, double> totals;
  for (auto [id, name] : names_) totals[name] = 0;
  for (const CUpti_SassMetrics_Data& record : records) {
    const auto [id, value] = record.pInstanceValues[0];
    if (value == 0) continue;
    totals[names_.at(id)] += static_cast<double>(value);
    emit(gp_sample{kernel.end_ns, record.pcOffset, static_cast<int64_t>(value), kernel.name,
                   modules::keep(record.cubinCrc),
                   intern(record.functionName ? record.functionName : "?"), names_.at(id),
                   backend_position("cuda")});
  }
  if (std::all_of(totals.begin(), totals.end(), [](auto each) { return each.second == 0; })) {
    return false;
  }
  for (auto [name, total] : totals) emit(gp_counter{kernel.correlation, total, name});
  return true;
}

}  // namespace gp::cuda
