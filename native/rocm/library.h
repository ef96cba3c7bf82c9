// The one copy of rocprofiler-sdk that this process uses, and checked calls into it.
#pragma once

#include <atomic>
#include <vector>

#include "core/library.h"
#include "rocm/sdk.h"

namespace gp::rocm {

// Loads the SDK, unless a copy is in use already. Throws if it is not one that we can use.
void load_sdk(const std::string& path);
const Library& sdk();
bool has_sdk();
// The path by which the dynamic linker, and so the SDK itself, knows it.
const std::string& sdk_file();
uint32_t sdk_minor_version();
void* sdk_function(const char* name);

// Lets rocprofiler-register find the symbols of a library that is already loaded.
void make_global(const std::string& path);
std::string library_at(const void* address);

// What to add to the SDK's times to get ours.
int64_t clock_offset();

struct SdkError : std::runtime_error {
  SdkError(const char* function, rocprofiler_status_t status);
  const rocprofiler_status_t status;
};

inline void check(const char* function, rocprofiler_status_t status) {
  if (status != ROCPROFILER_STATUS_SUCCESS) throw SdkError(function, status);
}

#define GP_FIND_ROCM(function) reinterpret_cast<decltype(function)*>(sdk_function(#function))
#define GP_TRY_ROCM(function, ...) GP_FIND_ROCM(function)(__VA_ARGS__)
#define GP_ROCM(function, ...) check(#function, GP_TRY_ROCM(function, __VA_ARGS__))

// A set of services that are turned on and off together. The SDK lets one be made, and be given
// services, only while it initialises a tool.
class Context {
 public:
  void create();
  explicit operator bool() const { return id_.handle != 0; }
  rocprofiler_context_id_t id() const { return id_; }

  // No operations means all of them.
  void add_callback(rocprofiler_callback_tracing_kind_t kind,
                    rocprofiler_callback_tracing_cb_t callback,
                    const std::vector<int32_t>& operations = {});
  // Does nothing for a context that was never made.
  void set_running(bool running);

 private:
  rocprofiler_context_id_t id_{};
  bool running_ = false;
};

// The SDK fills it, and hands its records over on a thread of its own.
class Buffer {
 public:
  using Receiver = void (*)(const std::vector<rocprofiler_record_header_t*>&, int64_t dropped);

  void create(const Context& context, Receiver receiver);
  rocprofiler_buffer_id_t id() const { return id_; }
  void flush();  // Returns once the receiver has had all that is in it.

 private:
  rocprofiler_buffer_id_t id_{};
  Receiver receiver_ = nullptr;
  uint64_t dropped_ = 0;
};

}  // namespace gp::rocm
