// A stand-in for the CUDA runtime, built against NVIDIA's headers. It passes allocations to the
// stand-in driver, so that PyTorch's real caching allocator is tested with no GPU.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstring>

extern "C" {

cudaError_t cudaMalloc(void** address, size_t size) {
  return cudaError_t(cuMemAlloc(reinterpret_cast<CUdeviceptr*>(address), size));
}

cudaError_t cudaFree(void* address) {
  return cudaError_t(cuMemFree(reinterpret_cast<CUdeviceptr>(address)));
}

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
  return *status = cudaStreamCaptureStatusNone, cudaSuccess;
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
cudaError_t cudaDriverGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
}
