// Stands in for HIP, ROCTx and rocprofiler-register. Like the real ones, it looks for a tool only
// as it starts, and aborts if it finds one and no SDK.
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <mutex>
#include <string>

#include "rocm/sdk.h"
#include "stand_in.h"

namespace {

Table table{[](const char*, void*, int, const std::function<void()>& body) { body(); },
            [](const char*, int, uint32_t) {}, [](uint32_t, size_t) {},
            [](int, const char*, uint64_t) {}};
bool started = false;
int device = 0;

// Stands in for a library that waits for the GPU as it loads.
__attribute__((constructor)) void on_load() {
  if (!std::getenv("STAND_IN_WAITS_ON_LOAD")) return;
  reinterpret_cast<void (*)()>(dlsym(RTLD_DEFAULT, "finish_work"))();
}

}  // namespace

extern "C" {

const char* first_to_start = "hsa";

void rocprofiler_register_invoke_all_registrations() {
  if (!started || !dlsym(RTLD_DEFAULT, "rocprofiler_configure")) return;
  void* set_table = dlsym(RTLD_DEFAULT, "rocprofiler_set_api_table");
  if (!set_table) std::abort();
  reinterpret_cast<void (*)(Table*)>(set_table)(&table);
}

int rocprofiler_register_iterate_registration_info(
    int (*each)(gp::rocm::rocprofiler_register_registration_info_t*, void*), void* data) {
  gp::rocm::rocprofiler_register_registration_info_t info{sizeof info, first_to_start};
  if (started) each(&info, data);
  return 0;
}

static int hip(const char* name, const std::function<void()>& body, int stream = 0,
               void* first_argument = nullptr) {
  static std::once_flag once;
  std::call_once(once, [] {
    started = true;
    rocprofiler_register_invoke_all_registrations();
  });
  table.call(name, first_argument, stream, body);
  return 0;
}

void call(const char* name) {
  hip(name, [] {});
}

void launch(const char* symbol, int gpu, int stream, uint32_t threads) {
  hip("hipLaunchKernel", [&] { table.dispatch(symbol, gpu, threads); }, stream);
}

void launch_graph(void* graph, int kernels) {
  hip(
      "hipGraphLaunch",
      [&] {
        while (kernels--) table.dispatch("node", 0, 64);
      },
      0, graph);
}

void fill() {
  hip("hipMemsetAsync", [] { table.dispatch("__amd_rocclr_fillBufferAligned", 0, 64); });
}

void marker(int operation, const char* message, uint64_t range) {
  hip("hipGetDevice", [] {});
  table.marker(operation, message, range);
}

// What the demo's workload calls.
const char* hipGetErrorString(int) { return "invalid argument"; }
int hipSetDevice(int index) {
  return hip("hipSetDevice", [&] { device = index; });
}
int hipMalloc(void** memory, size_t bytes) {
  return hip("hipMalloc", [&] { *memory = malloc(bytes); });
}
int hipModuleLoadData(void**, const char* binary) { return std::strcmp(binary, "binary") != 0; }

int hipModuleGetFunction(const char** kernel, void*, const char* name) {
  *kernel = std::strcmp(name, "scale") == 0 ? "scale" : "iterate";
  return 0;
}

int hipMemcpyHtoD(void* to, void* from, size_t bytes) {
  return hip("hipMemcpyHtoD", [&] { std::memcpy(to, from, bytes), table.copy(2, bytes); });
}

int hipMemcpyDtoH(void* to, void* from, size_t bytes) {
  return hip("hipMemcpyDtoH", [&] { std::memcpy(to, from, bytes), table.copy(3, bytes); });
}

int hipModuleLaunchKernel(const char* kernel, unsigned grid, unsigned, unsigned, unsigned block,
                          unsigned, unsigned, unsigned, void*, void** arguments, void**) {
  float* values = *static_cast<float**>(arguments[0]);
  for (float* x = values; x < values + grid * block; ++x) {
    if (*kernel == 's') *x *= *static_cast<float*>(arguments[1]);
  }
  return hip("hipModuleLaunchKernel", [&] { table.dispatch(kernel, device, grid * block); });
}

const char* hiprtcGetErrorString(int) { return "invalid option"; }
int hiprtcCreateProgram(void**, const char*, const char*, int, const char**, const char**) {
  return 0;
}
int hiprtcCompileProgram(void*, int, const char** options) {
  return !std::strstr(options[0], "=gfx");
}
int hiprtcGetCodeSize(void*, size_t* size) { return *size = sizeof "binary", 0; }
int hiprtcGetCode(void*, char* binary) { return std::strcpy(binary, "binary"), 0; }
int hiprtcDestroyProgram(void**) { return 0; }
}
