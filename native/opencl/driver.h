// An OpenCL driver's dispatch table: calling the real functions, and replacing them.
#pragma once

#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#define CL_USE_DEPRECATED_OPENCL_2_0_APIS
#define CL_USE_DEPRECATED_OPENCL_2_2_APIS
#include <CL/cl.h>

#include <array>
#include <cstddef>
#include <string>

// From cl_intel_unified_shared_memory, through which SYCL copies. Not every cl_ext.h has them.
extern "C" {
cl_int clEnqueueMemcpyINTEL(cl_command_queue, cl_bool, void*, const void*, size_t, cl_uint,
                            const cl_event*, cl_event*);
cl_int clEnqueueMemFillINTEL(cl_command_queue, void*, const void*, size_t, size_t, cl_uint,
                             const cl_event*, cl_event*);
}

namespace gp::opencl {

enum class Fn : size_t {
#define GP_CL_FUNCTION(name, slot) name = slot,
#include "opencl/functions.inc"
#undef GP_CL_FUNCTION
};

template <Fn>
struct Signature;
#define GP_CL_FUNCTION(name, slot) \
  template <>                      \
  struct Signature<Fn::name> {     \
    using Type = decltype(::name); \
  };
#include "opencl/functions.inc"
#undef GP_CL_FUNCTION

constexpr size_t slot_of(Fn function) { return static_cast<size_t>(function); }
constexpr size_t kCoreSlots = slot_of(Fn::clSetContextDestructorCallback) + 1;
constexpr size_t kSlots = slot_of(Fn::clEnqueueMemFillINTEL) + 1;
using Table = std::array<void*, kSlots>;

class Driver {
 public:
  // The table through which the loader sends every call on this platform's objects.
  static void** table_of(cl_platform_id platform);

  explicit Driver(cl_platform_id platform);

  // Calls the driver's own function, whatever the table holds now.
  template <Fn F, class... Args>
  auto call(Args... args) const {
    return reinterpret_cast<typename Signature<F>::Type*>(real_[slot_of(F)])(args...);
  }

  // The answer of a clGet*Info function, or `otherwise`.
  template <Fn F, class Value, class... Args>
  Value info(Value otherwise, Args... args) const {
    Value value{};
    return call<F>(args..., sizeof value, &value, nullptr) == CL_SUCCESS ? value : otherwise;
  }

  template <Fn F, class... Args>
  std::string text(Args... args) const {
    size_t size = 0;
    if (call<F>(args..., size_t{0}, nullptr, &size) != CL_SUCCESS) return "";
    std::string value(size, '\0');
    call<F>(args..., size, value.data(), nullptr);
    return value.c_str();
  }

  bool has(Fn function) const { return real_[slot_of(function)] != nullptr; }
  void** table() const { return table_; }

  // Remembers an extension's function for `call`. Fails if it differs from an earlier one.
  bool adopt(Fn extension, void* function) const;

  // Puts in each replacement that is not null, and restores the rest.
  void install(const Table& replacements);

 private:
  void** table_;
  mutable Table real_{};
};

}  // namespace gp::opencl
