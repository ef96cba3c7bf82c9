#include "opencl/pocl_cpu.h"

#include <cstring>
#include <vector>

#include "python/memory.h"

namespace gp::opencl {
namespace {

constexpr const char* kAvx512 = "skylake-avx512";

// The CPUs for which PoCL's libraries of built-ins are compiled.
const char* cpu_by_features() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return kAvx512;
  if (__builtin_cpu_supports("avx2")) return "haswell";
#endif
  return "athlon64";
}

bool points_to(const char* address, const std::string& text) {
  std::string found(text.size() + 1, '\0');
  return py_read_fresh(address, found.data(), found.size()) && found.c_str() == text;
}

// PoCL's device holds the target's triple and then its CPU, and its version ends with both.
void name_cpu_of(const Driver& driver, cl_device_id device) {
  constexpr std::string_view kStart = "PoCL HSTR: ";
  constexpr size_t kMostFields = 512;
  auto version = driver.text<Fn::clGetDeviceInfo>(device, CL_DEVICE_VERSION);
  size_t from = version.find("x86_64-"), to = version.rfind('-');
  if (version.find(kStart) == version.npos || from == version.npos) return;
  const std::string triple = version.substr(from, to - from), name = version.substr(to + 1);
  const bool is_zen4 = name == "znver3" && std::string_view(cpu_by_features()) == kAvx512;
  if (name != "generic" && !is_zen4) return;
  auto* fields = reinterpret_cast<const char**>(device);
  for (size_t index = 0; index < kMostFields; ++index) {
    const char* pair[2];
    if (!py_read_fresh(fields + index, pair, sizeof pair)) return;
    if (!points_to(pair[0], triple)) continue;
    if (points_to(pair[1], name)) fields[index + 1] = cpu_by_features();
    return;
  }
}

}  // namespace

void name_unknown_cpu(const Driver& driver, cl_program program) {
  std::vector<cl_device_id> devices(
      driver.info<Fn::clGetProgramInfo, cl_uint>(0, program, CL_PROGRAM_NUM_DEVICES));
  if (driver.call<Fn::clGetProgramInfo>(program, CL_PROGRAM_DEVICES,
                                        devices.size() * sizeof(cl_device_id), devices.data(),
                                        nullptr) != CL_SUCCESS) {
    return;
  }
  for (cl_device_id device : devices) name_cpu_of(driver, device);
}

}  // namespace gp::opencl
