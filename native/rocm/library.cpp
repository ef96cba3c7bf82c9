#include "rocm/library.h"

#include <dlfcn.h>

#include <map>
#include <utility>

#include "core/host.h"
#include "core/records.h"

namespace gp::rocm {
namespace {

// The SDK keeps two of each buffer, with a 16-byte header for every byte, from the moment that
// ROCm starts. At each flush it clears all of one's headers, and no kernel can finish meanwhile.
constexpr size_t kBufferBytes = 128 << 10;

// A lookup takes the dynamic linker's lock. A library that waits for the GPU as it loads holds
// that, so the functions that our callbacks use are looked up beforehand.
constexpr const char* kUsedInCallbacks[] = {
    "rocprofiler_create_counter_config",
    "rocprofiler_destroy_counter_config",
    "rocprofiler_get_pc_sampling_instruction_not_issued_reason_name",
    "rocprofiler_get_status_string",
    "rocprofiler_get_timestamp",
    "rocprofiler_iterate_agent_supported_counters",
    "rocprofiler_query_available_agents",
    "rocprofiler_query_counter_info",
    "rocprofiler_query_record_counter_id",
};

struct Loaded {
  Library library;
  std::string file;
  uint32_t minor_version;
  std::map<std::string_view, void*> functions;
};

// A forked child has the library too.
std::atomic<const Loaded*> loaded{nullptr};

const Loaded& in_use() {
  if (const Loaded* found = loaded) return *found;
  throw std::runtime_error("rocprofiler-sdk is not loaded.");
}

}  // namespace

void load_sdk(const std::string& path) {
  if (has_sdk()) return;
  Library library(path);
  uint32_t major = 0, minor = 0, patch = 0;
  if (auto* get = library.find<decltype(rocprofiler_get_version)>("rocprofiler_get_version")) {
    get(&major, &minor, &patch);
  }
  // Records are laid out differently in each major version.
  if (major != 1) {
    throw std::runtime_error(path + " is not rocprofiler-sdk 1.x, which comes with ROCm 7.0 " +
                             "and later. Install that.");
  }
  auto* found = new Loaded{library, library.provider_of("rocprofiler_get_version"), minor, {}};
  for (const char* name : kUsedInCallbacks) {
    if (void* function = library.find<void>(name)) found->functions[name] = function;
  }
  loaded = found;
}

const Library& sdk() { return in_use().library; }
bool has_sdk() { return loaded != nullptr; }
const std::string& sdk_file() { return in_use().file; }
uint32_t sdk_minor_version() { return in_use().minor_version; }

void* sdk_function(const char* name) {
  const auto& known = in_use().functions;
  auto found = known.find(name);
  return found != known.end() ? found->second : sdk().require<void>(name);
}

void make_global(const std::string& path) {
  if (!dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL)) {
    throw std::runtime_error(path + " could not be made visible to ROCm.");
  }
}

std::string library_at(const void* address) {
  Dl_info info;
  return dladdr(address, &info) && info.dli_fname ? info.dli_fname : "";
}

int64_t clock_offset() {
  auto* read = GP_FIND_ROCM(rocprofiler_get_timestamp);
  int64_t offset = 0, tightest = INT64_MAX;
  for (int attempt = 0; attempt < 5; ++attempt) {
    uint64_t theirs = 0;
    int64_t before = now();
    read(&theirs);
    int64_t gap = now() - before;
    if (gap >= tightest) continue;
    tightest = gap;
    offset = before + gap / 2 - static_cast<int64_t>(theirs);
  }
  return offset;
}

SdkError::SdkError(const char* function, rocprofiler_status_t failure)
    : std::runtime_error([&] {
        const char* text = GP_TRY_ROCM(rocprofiler_get_status_string, failure);
        return std::string(function) + " failed: " + (text ? text : "unknown error") + '.';
      }()),
      status(failure) {}

void Context::create() { GP_ROCM(rocprofiler_create_context, &id_); }

void Context::add_callback(rocprofiler_callback_tracing_kind_t kind,
                           rocprofiler_callback_tracing_cb_t callback,
                           const std::vector<int32_t>& operations) {
  GP_ROCM(rocprofiler_configure_callback_tracing_service, id_, kind,
          operations.empty() ? nullptr : operations.data(), operations.size(), callback, nullptr);
}

void Context::set_running(bool running) {
  if (!*this || running == running_) return;
  if (running) {
    GP_ROCM(rocprofiler_start_context, id_);
    running_ = true;
  } else {
    running_ = false;
    GP_ROCM(rocprofiler_stop_context, id_);
  }
}

void Buffer::create(const Context& context, Receiver receiver) {
  receiver_ = receiver;
  auto receive = [](rocprofiler_context_id_t, rocprofiler_buffer_id_t,
                    rocprofiler_record_header_t** headers, size_t count, void* data,
                    uint64_t dropped) {
    auto& self = *static_cast<Buffer*>(data);
    // The SDK gives the total so far.
    uint64_t earlier = std::exchange(self.dropped_, dropped);
    auto lately = static_cast<int64_t>(dropped >= earlier ? dropped - earlier : dropped);
    guarded([&] { self.receiver_({headers, headers + count}, lately); });
  };
  GP_ROCM(rocprofiler_create_buffer, context.id(), kBufferBytes, kBufferBytes / 8 * 7,
          ROCPROFILER_BUFFER_POLICY_LOSSLESS, +receive, this, &id_);
}

void Buffer::flush() {
  if (id_.handle != 0) GP_ROCM(rocprofiler_flush_buffer, id_);
}

}  // namespace gp::rocm
