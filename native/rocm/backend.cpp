// ROCm, through rocprofiler-sdk.
//
// Keys: "sdk", the path of the copy to use; "missing", why there is none, or ""; and "reserve",
// as in tool.h. Questions: "status"; "counters", "methods" and "sampling", each with a GPU's index;
// and "binary" ID SPARE, as in code_objects.h.
#include "core/backend.h"

#include "core/json.h"
#include "core/lifetimes.h"
#include "core/text.h"
#include "rocm/calls.h"
#include "rocm/code_objects.h"
#include "rocm/counter_passes.h"
#include "rocm/sampling.h"
#include "rocm/tool.h"
#include "rocm/work.h"

namespace gp::rocm {
namespace {

class RocmBackend : public Backend {
 public:
  void set(const std::string& key, const std::string& value) override {
    if (key == "sdk") return tool::enlist(value);
    if (key == "reserve") return tool::reserve(value);
    if (key != "missing") throw std::runtime_error("ROCm has no key " + key + '.');
    missing_ = value;
  }

  std::string ask(const std::string& question) override {
    std::vector<std::string> words = split_lines(question + '\n');
    const std::string& topic = words.at(0);
    auto gpu = [&]() -> const Gpu& { return gpus().at(std::stoul(words.at(1))); };
    if (topic == "status") return status_json();
    if (topic == "devices") return devices_json();
    if (topic == "calls") return json::strings(calls::names());
    if (topic == "counters") return counters_json(gpu());
    if (topic == "methods") return sampling::methods_json(gpu());
    if (topic == "sampling") return sampling::setting_json(gpu());
    if (topic != "binary") throw std::runtime_error("ROCm has no answer to " + topic + '.');
    return json::string(code_objects::locate(std::stoull(words.at(1)), words.at(2)));
  }

  void attach() override {
    std::string obstacle = missing_.empty() ? tool::status().obstacle : missing_;
    if (!obstacle.empty()) throw std::runtime_error("ROCm was not traced. " + obstacle);
    tool::set_attached(true);
  }

  void detach() override { tool::set_attached(false); }
  void serve(const Demand& demand) override { tool::serve(demand); }

  void drain() override {
    if (!tool::active()) return;
    backlog::wait(work::flush);
    sampling::flush();
  }

  void poll() override {
    if (tool::active()) work::flush();
  }

 private:
  static std::string status_json() {
    tool::Status status = tool::status();
    return json::object({{"sdk", json::string(has_sdk() ? sdk().path() : "")},
                         {"configured", status.configured ? "true" : "false"},
                         {"late", status.late ? "true" : "false"},
                         {"reserved", json::string(status.reserved)},
                         {"reserve_failure", json::string(status.reserve_failure)},
                         {"obstacle", json::string(status.obstacle)}});
  }

  std::string missing_;
};

}  // namespace

Backend& backend() { return per_process<RocmBackend>(); }

}  // namespace gp::rocm
