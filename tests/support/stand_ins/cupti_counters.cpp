// The stand-in for CUPTI, with an H100's range profiler. It is linked to the real CUPTI, whose host
// side lists the metrics and schedules them. Their values are those that the test sets.
#define WITH_COUNTERS
#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include <utility>

#include "cupti.cpp"

namespace {

std::map<std::string, double> values;
bool is_started;

CUptiResult only_if(bool is_right) {
  return is_right ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_OPERATION;
}

}  // namespace

extern "C" {

int profilers, most_metrics = 1000;
void set_metric(const char* name, double value) { values[name] = value; }

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params*) { return CUPTI_SUCCESS; }
CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params* chip) {
  return chip->pChipName = "GH100", CUPTI_SUCCESS;
}
CUptiResult cuptiProfilerDeviceSupported(CUpti_Profiler_DeviceSupported_Params* device) {
  return device->isSupported = CUPTI_PROFILER_CONFIGURATION_SUPPORTED, CUPTI_SUCCESS;
}
CUptiResult cuptiProfilerGetCounterAvailability(CUpti_Profiler_GetCounterAvailability_Params*) {
  return CUPTI_SUCCESS;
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
}
