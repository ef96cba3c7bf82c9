// SYCL, as a subscriber to XPTI. It records only calls: device work comes from the layer beneath.
//
// Question "streams": those that the runtime has announced. Question "held": waits for the tasks
// that the runtime holds back, and answers with the number that are still held.
#include "core/backend.h"

#include <cstdlib>

#include "core/json.h"
#include "core/library.h"
#include "core/lifetimes.h"
#include "core/records.h"
#include "core/sessions.h"
#include "core/text.h"
#include "sycl/calls.h"
#include "sycl/framework.h"

namespace gp::sycl {
namespace {

class SyclBackend : public Backend {
 public:
  void set(const std::string& key, const std::string&) override {
    throw std::runtime_error("SYCL has no key " + key + '.');
  }

  std::string ask(const std::string& question) override {
    if (question == "devices") return "[]";
    if (question == "calls") return json::strings({"event.wait", "queue.wait"});
    if (question == "streams") return json::strings(stream_names());
    if (question == "held") return std::to_string(await_held_tasks());
    throw std::runtime_error("SYCL has no answer to " + question + '.');
  }

  void attach() override {}
  void detach() override {}

  void serve(const Demand& demand) override {
    record_calls(demand);
    listen(demand.traces());
  }

  void drain() override {}
  void poll() override {}
};

// The runtime is about to open OpenCL's loader and make queues, with no Python in between.
void hook_opencl() noexcept {
  const char* selector = std::getenv("ONEAPI_DEVICE_SELECTOR");
  if (selector && !contains(selector, "opencl") && !contains(selector, "*:")) return;
  const std::string name = "libOpenCL.so.1";
  for (bool beside_runtime : {true, false}) {
    try {
      std::string folder;
      if (beside_runtime && loaded_libraries(name).empty()) {
        folder = loaded_libraries("libsycl").at(0);
        folder.erase(folder.rfind('/') + 1);
      }
      return sessions::set_backend("opencl", "loader", folder + name);
    } catch (const std::exception&) {
      // With no loader there, the runtime has no OpenCL device either.
    }
  }
}

}  // namespace

Backend& backend() { return per_process<SyclBackend>(); }

}  // namespace gp::sycl

extern "C" {
[[gnu::visibility("default")]] gp::xpti::TraceInit xptiTraceInit;
[[gnu::visibility("default")]] gp::xpti::TraceFinish xptiTraceFinish;
}

void xptiTraceInit(unsigned, unsigned, const char*, const char* stream) {
  if (!stream) return;
  gp::guarded([&] { gp::sycl::add_stream(stream); });
  if (std::string_view(stream) == "sycl") gp::sycl::hook_opencl();
}

void xptiTraceFinish(const char*) { gp::guarded(gp::sycl::end_streams); }
