#include "level_zero/libraries.h"

#include <atomic>
#include <cstdlib>
#include <map>
#include <optional>

#include "core/lifetimes.h"
#include "core/records.h"

namespace gp::level_zero {
namespace {

using Release = std::pair<uint32_t, uint32_t>;
// Earlier ones do not report a launch as it is made. Those of one major version share an ABI.
constexpr Release kOldest{0, 14}, kNewestChecked{1, 2};

struct Choice {
  std::mutex mutex;
  std::string path;
};

std::atomic<bool> opened{false}, started_at_fork{false}, forked{false};

// The loader opens the GPU's driver only as it starts, whoever starts it.
[[maybe_unused]] const int watches_forks =
    pthread_atfork([] { started_at_fork = opened || !loaded_libraries("libze_intel_gpu").empty(); },
                   nullptr, [] { forked = started_at_fork.load(); });

// As it loads, PTI may make itself the only subscriber to SYCL's events, which it needs only for
// a view that is not used here.
class KeptEnvironment {
 public:
  KeptEnvironment() {
    for (const char* name : {"XPTI_SUBSCRIBERS", "XPTI_FRAMEWORK_DISPATCHER", "XPTI_TRACE_ENABLE",
                             "UR_ENABLE_LAYERS"}) {
      const char* value = std::getenv(name);
      values_[name] = value ? std::optional<std::string>(value) : std::nullopt;
    }
  }

  ~KeptEnvironment() {
    for (const auto& [name, value] : values_) {
      value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
    }
  }

 private:
  std::map<std::string, std::optional<std::string>> values_;
};

Release release_of(const Library& library) {
  pti::Version version = library.require<decltype(pti::ptiVersion)>("ptiVersion")();
  return {version._major, version._minor};
}

std::string text_of(Release release) {
  return std::to_string(release.first) + '.' + std::to_string(release.second);
}

Library open_pti() {
  std::string path = pti_path();
  if (path.empty()) {
    throw std::runtime_error(
        "PTI, Intel's tracing library, was not found. Run \"pip install intel-pti\".");
  }
  Library library;
  try {
    KeptEnvironment kept;
    library = Library(path);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(std::string("PTI cannot be loaded (") + error.what() +
                             "). Run \"pip install intel-pti\", or set GPUPROF_PTI " +
                             "to the path of a libpti_view.so.");
  }
  Release release = release_of(library);
  if (release < kOldest || release.first > kNewestChecked.first) {
    throw std::runtime_error(path + " is PTI " + text_of(release) + ", and gpuprof-nb reads " +
                             text_of(kOldest) + " to " + std::to_string(kNewestChecked.first) +
                             ".x. Install such an intel-pti, or a PyTorch that brings one.");
  }
  prefer_pti(path);
  return library;
}

}  // namespace

const Library& loader() {
  static const auto* library = [] {
    try {
      auto* found = new Library("libze_loader.so.1");
      opened = true;
      return found;
    } catch (const std::runtime_error&) {
      throw std::runtime_error(
          "There is no Level Zero here (libze_loader.so.1 was not found). It comes with the "
          "compute driver for Intel GPUs.");
    }
  }();
  return *library;
}

const Library& pti_library() {
  static const auto* library = new Library(open_pti());
  return *library;
}

bool runtime_loaded() {
  // SYCL opens the loader only when it first looks for devices, which may be just before a launch.
  return !loaded_libraries("libze_loader.").empty() || !loaded_libraries("libsycl.").empty();
}

void refuse_if_forked() {
  if (!forked) return;
  throw std::runtime_error(
      "This process was forked after Level Zero had started. Start it with \"spawn\" instead.");
}

void prefer_pti(const std::string& path) {
  auto& choice = inherited<Choice>();
  Lock lock(choice.mutex);
  choice.path = path;
}

std::string pti_path() {
  {
    auto& choice = inherited<Choice>();
    Lock lock(choice.mutex);
    if (!choice.path.empty()) return choice.path;
  }
  auto loaded = loaded_libraries("libpti_view.");
  return loaded.empty() ? "" : loaded.front();
}

void require_usable_pti() {
  Result result = GP_TRY_PTI(ptiViewGPULocalAvailable);
  if (result == pti::kErrorNotImplemented) {
    throw std::runtime_error(pti_library().path() + " could not load its libpti.so, which needs " +
                             "libxptifw.so and a recent Level Zero loader. Run \"pip install " +
                             "intel-pti\". PTILOG_LEVEL=error makes PTI print the cause.");
  }
  // On an older driver PTI aborts the process when it meets a queue that was made before it began.
  if (result != 0) {
    throw std::runtime_error(
        std::string("PTI cannot trace with this Level Zero loader and driver (") +
        GP_TRY_PTI(ptiResultTypeToString, result) +
        "). Update the GPU's compute driver and the loader, with its libze_tracing_layer.so.1.");
  }
  if (Release release = release_of(pti_library()); release > kNewestChecked) {
    note("PTI " + text_of(release) + " is newer than " + text_of(kNewestChecked) +
         ", the last with which gpuprof-nb was checked.");
  }
}

void check_ze(Result result, const char* function) {
  if (result == 0) return;
  char code[16];
  std::snprintf(code, sizeof code, "%#x", result);
  throw std::runtime_error(std::string(function) + " failed with Level Zero's error " + code + '.');
}

void check_pti(Result result, const char* function) {
  if (result == 0) return;
  throw std::runtime_error(std::string(function) + " failed with " +
                           GP_TRY_PTI(ptiResultTypeToString, result) + '.');
}

}  // namespace gp::level_zero
