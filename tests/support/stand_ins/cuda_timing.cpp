// What a timing asks of the driver and of NVML, beyond cupti.cpp. The headers check the signatures.
#include <nvml.h>

#include "cupti.cpp"

extern "C" {

int retained, fills, processes = 1, used_gib = 5, clock_events, nvml_starts;

CUresult cuDevicePrimaryCtxRetain(CUcontext* out, CUdevice) {
  return ++retained, *out = context, CUDA_SUCCESS;
}
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return --retained, CUDA_SUCCESS; }
CUresult cuDeviceGetPCIBusId(char* out, int, CUdevice) { return strcpy(out, "0:1"), CUDA_SUCCESS; }
CUresult cuDeviceGetAttribute(int* out, CUdevice_attribute which, CUdevice) {
  return *out = which == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE ? 1 << 20 : 0, CUDA_SUCCESS;
}

// It shows as a kernel, so that a test can tell if a timing counts it.
CUresult cuMemsetD8(CUdeviceptr address, unsigned char, size_t size) {
  if (size < 1 << 20 || sizes[address] != size) return CUDA_ERROR_INVALID_VALUE;
  return ++fills, launch("fill");
}

int used_bytes() { return used; }

nvmlReturn_t nvmlInit() { return ++nvml_starts, NVML_SUCCESS; }
nvmlReturn_t nvmlDeviceGetHandleByPciBusId(const char* bus, nvmlDevice_t*) {
  return strcmp(bus, "0:1") ? NVML_ERROR_NOT_FOUND : NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetComputeRunningProcesses(nvmlDevice_t, unsigned* count,
                                                  nvmlProcessInfo_t*) {
  return *count = processes, NVML_ERROR_INSUFFICIENT_SIZE;
}
nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t, unsigned long long* out) {
  return *out = clock_events ? nvmlClocksEventReasonSwPowerCap : nvmlClocksEventReasonGpuIdle,
         NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t, nvmlClockType_t type, unsigned* out) {
  return *out = type == NVML_CLOCK_SM ? 1400 : 0, NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetMaxClockInfo(nvmlDevice_t, nvmlClockType_t type, unsigned* out) {
  return *out = type == NVML_CLOCK_SM ? 1980 : 0, NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t, unsigned* out) {
  return *out = 300000, NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetPowerManagementDefaultLimit(nvmlDevice_t, unsigned* out) {
  return *out = 700000, NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t, nvmlMemory_t* out) {
  return out->total = 80ULL << 30, out->used = (1ULL << 30) * used_gib, NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t, nvmlUtilization_t* out) {
  return out->gpu = 30, out->memory = 1, NVML_SUCCESS;
}
nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t, nvmlGpmSupport_t* out) {
  return out->isSupportedDevice = out->version == NVML_GPM_SUPPORT_VERSION, NVML_SUCCESS;
}
// A sample is the count of those taken so far.
nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t* out) {
  return *out = reinterpret_cast<nvmlGpmSample_t>(new int(0)), NVML_SUCCESS;
}
nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t, nvmlGpmSample_t sample) {
  static int taken;
  return *reinterpret_cast<int*>(sample) = ++taken, NVML_SUCCESS;
}
nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t* get) {
  int first = *reinterpret_cast<int*>(get->sample1), second = *reinterpret_cast<int*>(get->sample2);
  if (get->version != NVML_GPM_METRICS_GET_VERSION || !first || second != first + 1) {
    return NVML_ERROR_INVALID_ARGUMENT;
  }
  for (unsigned n = 0; n < get->numMetrics; ++n) {
    nvmlGpmMetric_t& metric = get->metrics[n];
    bool is_dram = metric.metricId == NVML_GPM_METRIC_DRAM_BW_UTIL;
    metric.nvmlReturn = is_dram ? NVML_ERROR_NOT_SUPPORTED : NVML_SUCCESS;
    metric.value = metric.metricId == NVML_GPM_METRIC_SM_UTIL           ? 10
                   : metric.metricId == NVML_GPM_METRIC_ANY_TENSOR_UTIL ? 5
                                                                        : 0;
  }
  return NVML_SUCCESS;
}
nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t, nvmlProcessUtilizationSample_t* out,
                                             unsigned* count, unsigned long long) {
  out[0] = {7, 0, 70, 0, 0, 0}, out[1] = {8, 0, 25, 0, 0, 0};
  return *count = 2, NVML_SUCCESS;
}
}
