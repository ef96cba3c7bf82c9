// The stand-in for CUPTI, with an H100's range profiler. It is linked to the real CUPTI, whose host
// side lists the metrics and schedules them. Their values are those that the test sets.
#define WITH_COUNTERS
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_sass_metrics.h>
#include <cupti_target.h>
#include <dlfcn.h>

#include <algorithm>

#include "cupti.cpp"

namespace {

std::map<std::string, double> values;
bool is_started, is_configured;
std::vector<std::string> by_instruction;

CUptiResult only_if(bool is_right) {
  return is_right ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_OPERATION;
}

}  // namespace

extern "C" {

int profilers, contexts, most_metrics = 1000;
// Such a chip is an H100 to the real CUPTI, but only given its availability image.
int is_newer_chip, has_image = 1;
void set_metric(const char* name, double value) { values[name] = value; }

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params*) { return CUPTI_SUCCESS; }
CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params* chip) {
  return chip->pChipName = is_newer_chip ? "NEWER" : "GH100", CUPTI_SUCCESS;
}
CUptiResult cuptiProfilerHostInitialize(CUpti_Profiler_Host_Initialize_Params* start) {
  if (start->pCounterAvailabilityImage) {
    start->pChipName = "GH100", start->pCounterAvailabilityImage = nullptr;
  }
  void* real = dlsym(dlopen("libcupti.so.13", RTLD_NOW), __func__);
  return reinterpret_cast<decltype(&cuptiProfilerHostInitialize)>(real)(start);
}
CUresult cuDevicePrimaryCtxRetain(CUcontext* out, CUdevice) {
  return *out = context, ++contexts, CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return --contexts, CUDA_SUCCESS; }
CUptiResult cuptiProfilerDeviceSupported(CUpti_Profiler_DeviceSupported_Params* device) {
  return device->isSupported = CUPTI_PROFILER_CONFIGURATION_SUPPORTED, CUPTI_SUCCESS;
}
CUptiResult cuptiProfilerGetCounterAvailability(
    CUpti_Profiler_GetCounterAvailability_Params* image) {
  return image->counterAvailabilityImageSize = is_newer_chip, only_if(has_image);
}
CUptiResult cuptiGetStreamIdEx(CUcontext, CUstream, uint8_t, uint32_t*) { return CUPTI_SUCCESS; }

CUptiResult cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable_Params* enable) {
  enable->pRangeProfilerObject = reinterpret_cast<CUpti_RangeProfiler_Object*>(&profilers);
  return only_if(++profilers == 1);
}
CUptiResult cuptiRangeProfilerDisable(CUpti_RangeProfiler_Disable_Params*) {
  return only_if(--profilers == 0);
}
CUptiResult cuptiRangeProfilerGetCounterDataSize(
    CUpti_RangeProfiler_GetCounterDataSize_Params* size) {
  return only_if((size->counterDataSize = size->numMetrics) <= size_t(most_metrics));
}
CUptiResult cuptiRangeProfilerCounterDataImageInitialize(
    CUpti_RangeProfiler_CounterDataImage_Initialize_Params*) {
  return CUPTI_SUCCESS;
}
CUptiResult cuptiRangeProfilerSetConfig(CUpti_RangeProfiler_SetConfig_Params* config) {
  return only_if(config->configSize > 0 && !is_started);
}
CUptiResult cuptiRangeProfilerStart(CUpti_RangeProfiler_Start_Params*) {
  return only_if(!std::exchange(is_started, true));
}
CUptiResult cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop_Params*) {
  return only_if(std::exchange(is_started, false));
}
CUptiResult cuptiRangeProfilerDecodeData(CUpti_RangeProfiler_DecodeData_Params*) {
  return CUPTI_SUCCESS;
}
CUptiResult cuptiRangeProfilerGetCounterDataInfo(
    CUpti_RangeProfiler_GetCounterDataInfo_Params* info) {
  return info->numTotalRanges = 1, CUPTI_SUCCESS;
}
CUptiResult cuptiProfilerHostEvaluateToGpuValues(
    CUpti_Profiler_Host_EvaluateToGpuValues_Params* sums) {
  for (size_t i = 0; i < sums->numMetrics; ++i)
    sums->pMetricValues[i] = values[sums->ppMetricNames[i]];
  return only_if(sums->counterDataImageSize == sums->numMetrics);
}

// A kernel has two instructions, which share each metric's value.
CUptiResult cuptiSassMetricsGetProperties(CUpti_SassMetrics_GetProperties_Params* found) {
  auto known = std::find(by_instruction.begin(), by_instruction.end(), found->pMetricName);
  found->metric.metricId = known - by_instruction.begin();
  if (known == by_instruction.end()) by_instruction.push_back(found->pMetricName);
  return CUPTI_SUCCESS;
}
CUptiResult cuptiSassMetricsSetConfig(CUpti_SassMetricsSetConfig_Params*) {
  return only_if(!std::exchange(is_configured, true));
}
CUptiResult cuptiSassMetricsEnable(CUpti_SassMetricsEnable_Params*) {
  return only_if(is_configured && !std::exchange(is_started, true));
}
CUptiResult cuptiSassMetricsDisable(CUpti_SassMetricsDisable_Params*) {
  return only_if(std::exchange(is_started, false));
}
CUptiResult cuptiSassMetricsGetDataProperties(CUpti_SassMetricsGetDataProperties_Params* size) {
  size->numOfPatchedInstructionRecords = 2 * by_instruction.size(), size->numOfInstances = 1;
  return only_if(is_started);
}
CUptiResult cuptiSassMetricsFlushData(CUpti_SassMetricsFlushData_Params* flush) {
  for (size_t i = 0; i < flush->numOfPatchedInstructionRecords; ++i) {
    CUpti_SassMetrics_Data& record = flush->pMetricsData[i];
    record.functionName = "strided", record.pcOffset = i % 2 * 16;
    record.pInstanceValues[0] = {i / 2, uint64_t(values[by_instruction[i / 2]]) / 2};
  }
  return only_if(is_started);
}
}
