// A stand-in for the CUDA runtime, built against NVIDIA's headers. It passes allocations to the
// stand-in driver, so that PyTorch's real caching allocator is tested with no GPU.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstring>
#include <map>

namespace {

// The default pool, which keeps nothing in reserve.
std::map<void*, size_t> pooled;
uint64_t pool_used = 0, pool_peak = 0;

}  // namespace

extern "C" {

cudaStreamCaptureStatus capture_status = cudaStreamCaptureStatusNone;

cudaError_t cudaMalloc(void** address, size_t size) {
  return cudaError_t(cuMemAlloc(reinterpret_cast<CUdeviceptr*>(address), size));
}

cudaError_t cudaFree(void* address) {
  return cudaError_t(cuMemFree(reinterpret_cast<CUdeviceptr>(address)));
}

cudaError_t cudaMallocAsync(void** address, size_t size, cudaStream_t) {
  if (cudaError_t error = cudaMalloc(address, size)) return error;
  if (!capture_status) pool_peak = std::max(pool_peak, pool_used += pooled[*address] = size);
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void* address, cudaStream_t) {
  return pool_used -= pooled[address], pooled.erase(address), cudaFree(address);
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t, cudaMemPoolAttr attribute, void* value) {
  const bool is_now =
      attribute == cudaMemPoolAttrUsedMemCurrent || attribute == cudaMemPoolAttrReservedMemCurrent;
  return *static_cast<uint64_t*>(value) = is_now ? pool_used : pool_peak, cudaSuccess;
}

// No graph is launched, so the graphs' pool is empty.
cudaError_t cudaDeviceGetGraphMemAttribute(int, cudaGraphMemAttributeType, void* value) {
  return *static_cast<uint64_t*>(value) = 0, cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t, cudaMemPoolAttr, void*) { return cudaSuccess; }
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t, size_t) { return cudaSuccess; }
cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t*, int) { return cudaSuccess; }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t*, unsigned, int) { return cudaSuccess; }
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) { return cudaSuccess; }

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return cudaError_t(cuMemGetInfo(free, total));
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
  *properties = {};
  std::strcpy(properties->name, "Stand-in");
  properties->major = 9;
  size_t free;
  return cudaMemGetInfo(&free, &properties->totalGlobalMem);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
  return *status = capture_status, cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long*, cudaGraph_t*, const cudaGraphNode_t**,
                                     const cudaGraphEdgeData**, size_t*) {
  return cudaStreamIsCapturing(stream, status);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return *least = *greatest = 0, cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char*, void** function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* found) {
  *function = reinterpret_cast<void*>(+[] { return CUDA_ERROR_NOT_SUPPORTED; });
  return *found = cudaDriverEntryPointSuccess, cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) { return *count = 1, cudaSuccess; }
cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaSetDevice(int) { return cudaSuccess; }
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
}
