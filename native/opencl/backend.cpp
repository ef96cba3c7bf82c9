// OpenCL, through the dispatch tables of the drivers behind each ICD loader in the process.
//
// Key "loader": opens the loader with that file name, if it is not empty, and then hooks the
// drivers of all loaders in the process. Question "samplers": see sampling.h. Question "binary",
// with a sample's module: see binaries.h. Questions "buffers" and "memory": see buffers.h.
#include "core/backend.h"

#include <unistd.h>

#include "core/json.h"
#include "core/library.h"
#include "core/lifetimes.h"
#include "core/text.h"
#include "opencl/binaries.h"
#include "opencl/buffers.h"
#include "opencl/commands.h"
#include "opencl/counting.h"
#include "opencl/hooks.h"
#include "opencl/platforms.h"
#include "opencl/sampling.h"

namespace gp::opencl {
namespace {

// Intel's loader needs its compiler's libraries, which lie beside it, but has no path to them.
void open_loader(const std::string& path) {
  std::string folder = path.substr(0, path.rfind('/') + 1);
  for (const char* needed : {"libintlc.so.5", "libimf.so", "libsvml.so", "libirng.so"}) {
    if (!folder.empty() && access((folder + needed).c_str(), R_OK) == 0) Library{folder + needed};
  }
  Library{path};
}

class OpenclBackend : public Backend {
 public:
  void set(const std::string& key, const std::string& value) override {
    if (key != "loader") throw std::runtime_error("OpenCL has no key " + key + '.');
    if (!value.empty()) open_loader(value);
    drivers_ = discover_drivers();
    install_hooks(drivers_, demand_);
  }

  std::string ask(const std::string& question) override {
    if (question == "devices") return devices_json();
    if (question == "calls") return json::strings(function_names());
    if (question == "buffers") return buffers_json();
    if (question == "memory") return memory_json();
    if (question == "samplers") return samplers_json();
    if (std::string_view asked = "binary\n"; starts_with(question, asked)) {
      return binary_json(intern(question.substr(asked.size())));
    }
    throw std::runtime_error("OpenCL has no answer to " + question + '.');
  }

  void attach() override { drivers_ = discover_drivers(); }
  void detach() override { abandon_commands(); }

  void serve(const Demand& demand) override {
    demand_ = demand;
    serve_counters(demand);
    serve_sampling(demand);
    install_hooks(drivers_, demand);
  }

  void drain() override {
    finish_commands();
    flush_samples();
  }

  void poll() override { harvest_commands(); }

 private:
  std::vector<Driver*> drivers_;
  Demand demand_;
};

}  // namespace

Backend& backend() { return per_process<OpenclBackend>(); }

}  // namespace gp::opencl
