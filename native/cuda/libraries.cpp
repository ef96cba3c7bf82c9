#include "cuda/libraries.h"

#include "core/lifetimes.h"
#include "core/text.h"

namespace gp::cuda {
namespace {

constexpr uint32_t kCupti12 = 18, kCupti14 = 140000;

struct Choice {
  std::mutex mutex;
  std::string path, why_none = "CUPTI, NVIDIA's tracing library, was not found.";
};

uint32_t version_of(const Library& library) {
  uint32_t version = 0;
  library.require<decltype(cuptiGetVersion)>("cuptiGetVersion")(&version);
  return version;
}

Library open_cupti() {
  std::string path = cupti_path();
  if (path.empty()) {
    auto& choice = inherited<Choice>();
    Lock lock(choice.mutex);
    throw std::runtime_error(choice.why_none);
  }
  Library library(path);
  // A recent CUPTI gives no version if the driver does not suit it, which subscribing then reports.
  uint32_t version = version_of(library);
  if (version != 0 && (version < kCupti12 || version >= kCupti14)) {
    throw std::runtime_error(path + " is not CUPTI 12 or 13, whose records gpuprof-nb can read. " +
                             "Set GPUPROF_CUPTI to the path of one that is.");
  }
  prefer_cupti(path);
  return library;
}

std::string describe(CUptiResult result, const char* function) {
  const char* name = nullptr;
  GP_TRY_CUPTI(cuptiGetResultString, result, &name);
  return std::string(function) + " failed with " + (name ? name : "an unknown error") + '.';
}

}  // namespace

const Library& driver() {
  static const auto* library = [] {
    try {
      return new Library("libcuda.so.1");
    } catch (const std::runtime_error&) {
      throw std::runtime_error("There is no NVIDIA driver here (libcuda.so.1 was not found).");
    }
  }();
  return *library;
}

const Library& cupti() {
  static const auto* library = new Library(open_cupti());
  return *library;
}

void prefer_cupti(const std::string& path) {
  auto& choice = inherited<Choice>();
  Lock lock(choice.mutex);
  choice.path = path;
}

void explain_no_cupti(const std::string& message) {
  auto& choice = inherited<Choice>();
  Lock lock(choice.mutex);
  choice.why_none = message;
}

std::string cupti_path() {
  {
    auto& choice = inherited<Choice>();
    Lock lock(choice.mutex);
    if (!choice.path.empty()) return choice.path;
  }
  // Of two copies only one can attach to the driver, and PyTorch may load a copy beside the one
  // that it uses. Its own is the one that it can hand over.
  for (const char* user : {"libtorch_cpu", "libcupti"}) {
    for (const auto& path : loaded_libraries(user)) {
      std::string provider = Library(path).provider_of("cuptiSubscribe");
      if (contains(provider, "libcupti")) return provider;
    }
  }
  return "";
}

uint32_t cupti_version() { return version_of(cupti()); }

CuptiError::CuptiError(CUptiResult status, const char* function)
    : std::runtime_error(describe(status, function)), result(status) {}

std::string explain_profiling_error(const std::string& what, const std::exception& error) {
  auto* known = dynamic_cast<const CuptiError*>(&error);
  switch (known ? known->result : CUPTI_ERROR_UNKNOWN) {
    case CUPTI_ERROR_INSUFFICIENT_PRIVILEGES:
    case CUPTI_ERROR_VIRTUALIZED_DEVICE_INSUFFICIENT_PRIVILEGES:
      return what + " need permission: the driver allows them to administrators only. Run " +
             "\"gpuprof doctor\" for the setting to change. The cell was traced without them.";
    case CUPTI_ERROR_HARDWARE_BUSY:
      return what + " are missing: another process, such as DCGM or a profiler, is using the " +
             "GPU's counters, which serve one at a time. Stop it, and run the cell again.";
    default:
      return what + " are missing: " + error.what() + " \"gpuprof doctor\" may say why.";
  }
}

void check(CUptiResult result, const char* function) {
  if (result != CUPTI_SUCCESS) throw CuptiError(result, function);
}

void check(CUresult result, const char* function) {
  if (result == CUDA_SUCCESS) return;
  const char* reason = nullptr;
  GP_TRY_CU(cuGetErrorString, result, &reason);
  throw std::runtime_error(std::string(function) +
                           " failed: " + (reason ? reason : "unknown error") + '.');
}

CurrentContext::CurrentContext(CUcontext context) { GP_CU(cuCtxPushCurrent, context); }

CurrentContext::~CurrentContext() {
  CUcontext popped;
  GP_TRY_CU(cuCtxPopCurrent, &popped);
}

}  // namespace gp::cuda
