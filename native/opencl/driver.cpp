#include "opencl/driver.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <stdexcept>

namespace gp::opencl {
namespace {

// A table ends with the last function of the OpenCL version that its driver implements.
size_t slots_in_version(const std::string& version) {
  int major = 1, minor = 0;
  std::sscanf(version.c_str(), "OpenCL %d.%d", &major, &minor);
  constexpr std::pair<int, Fn> kLast[] = {{30, Fn::clSetContextDestructorCallback},
                                          {22, Fn::clSetProgramSpecializationConstant},
                                          {21, Fn::clSetDefaultDeviceCommandQueue},
                                          {20, Fn::clSetKernelExecInfo},
                                          {12, Fn::clGetExtensionFunctionAddressForPlatform},
                                          {11, Fn::clEnqueueCopyBufferRect}};
  for (auto [since, last] : kLast) {
    if (major * 10 + minor >= since) return slot_of(last) + 1;
  }
  return slot_of(Fn::clEnqueueBarrier) + 1;
}

void make_writable(void** table, size_t slots) {
  auto begin = reinterpret_cast<uintptr_t>(table), end = begin + slots * sizeof *table;
  begin &= ~static_cast<uintptr_t>(sysconf(_SC_PAGESIZE) - 1);
  if (mprotect(reinterpret_cast<void*>(begin), end - begin, PROT_READ | PROT_WRITE) != 0) {
    throw std::runtime_error(
        std::string("An OpenCL driver cannot be traced, as its function table is read-only: ") +
        std::strerror(errno) + '.');
  }
}

}  // namespace

void** Driver::table_of(cl_platform_id platform) {
  // From cl_khr_icd 2.0 a driver may tag its table, and the loader then keeps a table of its own
  // in the second word of each object.
  constexpr uintptr_t kIcd2Tag = 0x4F50454E434C3331;
  auto* words = reinterpret_cast<void***>(platform);
  bool loader_managed = reinterpret_cast<uintptr_t>(words[0][0]) == kIcd2Tag && words[1];
  return words[loader_managed ? 1 : 0];
}

Driver::Driver(cl_platform_id platform) : table_(table_of(platform)) {
  real_[slot_of(Fn::clGetPlatformInfo)] = table_[slot_of(Fn::clGetPlatformInfo)];
  size_t slots = slots_in_version(text<Fn::clGetPlatformInfo>(platform, CL_PLATFORM_VERSION));
  std::copy_n(table_, slots, real_.begin());
  make_writable(table_, slots);
}

bool Driver::adopt(Fn extension, void* function) const {
  void* earlier = __sync_val_compare_and_swap(&real_[slot_of(extension)], nullptr, function);
  return !earlier || earlier == function;
}

void Driver::install(const Table& replacements) {
  for (size_t slot = 0; slot < kCoreSlots; ++slot) {
    if (!real_[slot]) continue;
    void* function = replacements[slot] ? replacements[slot] : real_[slot];
    __atomic_store_n(table_ + slot, function, __ATOMIC_RELEASE);
  }
}

}  // namespace gp::opencl
