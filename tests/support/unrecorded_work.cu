// Work that CUPTI gives no record of. Each function returns how often `count` ran.
#include <cuda_runtime.h>

namespace {

__device__ int runs;

__global__ void count() { ++runs; }
__global__ void count_to_five(cudaGraphConditionalHandle more) {
  cudaGraphSetConditional(more, ++runs < 5);
}
__global__ void start_graph(cudaGraphExec_t graph) {
  cudaGraphLaunch(graph, cudaStreamGraphFireAndForget);
}
__global__ void count_in(int* managed) { runs = ++*managed; }

int take_runs() {
  int found = -1, zero = 0;
  cudaDeviceSynchronize();
  cudaMemcpyFromSymbol(&found, runs, sizeof found);
  cudaMemcpyToSymbol(runs, &zero, sizeof zero);
  return found;
}

template <class Launch>
void capture(cudaGraph_t graph, Launch launch) {
  cudaStream_t stream;
  cudaStreamCreate(&stream);
  cudaStreamBeginCaptureToGraph(stream, graph, nullptr, nullptr, 0, cudaStreamCaptureModeGlobal);
  launch(stream);
  cudaStreamEndCapture(stream, &graph);
}

cudaGraph_t new_graph() {
  cudaGraph_t graph;
  cudaGraphCreate(&graph, 0);
  return graph;
}

cudaGraphExec_t instantiated(cudaGraph_t graph, unsigned flags) {
  cudaGraphExec_t ready = nullptr;
  cudaGraphInstantiate(&ready, graph, flags);
  return ready;
}

}  // namespace

extern "C" int while_body() {
  cudaGraph_t graph = new_graph();
  cudaGraphNodeParams loop = {cudaGraphNodeTypeConditional};
  cudaGraphConditionalHandleCreate(&loop.conditional.handle, graph, 1, cudaGraphCondAssignDefault);
  loop.conditional.type = cudaGraphCondTypeWhile;
  loop.conditional.size = 1;
  cudaGraphNode_t node;
  cudaGraphAddNode(&node, graph, nullptr, nullptr, 0, &loop);
  capture(loop.conditional.phGraph_out[0], [&](cudaStream_t stream) {
    count_to_five<<<1, 1, 0, stream>>>(loop.conditional.handle);
  });
  cudaGraphLaunch(instantiated(graph, 0), nullptr);
  return take_runs();
}

extern "C" int device_graph() {
  cudaGraph_t inner = new_graph(), outer = new_graph();
  capture(inner, [](cudaStream_t stream) { count<<<1, 1, 0, stream>>>(); });
  cudaGraphExec_t child = instantiated(inner, cudaGraphInstantiateFlagDeviceLaunch);
  cudaGraphUpload(child, nullptr);
  capture(outer, [&](cudaStream_t stream) { start_graph<<<1, 1, 0, stream>>>(child); });
  cudaGraphLaunch(instantiated(outer, 0), nullptr);
  return take_runs();
}

extern "C" int unified_memory() {
  int* managed;
  cudaMallocManaged(&managed, 1 << 20);
  *managed = 0;
  cudaMemPrefetchAsync(managed, 1 << 20, {cudaMemLocationTypeDevice, 0}, 0);
  count_in<<<1, 1>>>(managed);
  const int found = take_runs();
  cudaFree(managed);
  return found;
}
