#include "rocm/library.h"

#include <dlfcn.h>

#include <utility>

#include "core/host.h"
#include "core/records.h"

namespace gp::rocm {
namespace {

constexpr size_t kBufferBytes = 4 << 20;

// A forked child has the library too.
std::atomic<const Library*> loaded{nullptr};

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
  loaded = new Library(library);
}

const Library& sdk() {
  if (const Library* library = loaded) return *library;
  throw std::runtime_error("rocprofiler-sdk is not loaded.");
}

bool has_sdk() { return loaded != nullptr; }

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
  auto* read = sdk().require<decltype(rocprofiler_get_timestamp)>("rocprofiler_get_timestamp");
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
  GP_ROCM(rocprofiler_create_buffer, context.id(), kBufferBytes, kBufferBytes / 2,
          ROCPROFILER_BUFFER_POLICY_LOSSLESS, +receive, this, &id_);
}

void Buffer::flush() {
  if (id_.handle != 0) GP_ROCM(rocprofiler_flush_buffer, id_);
}

}  // namespace gp::rocm
