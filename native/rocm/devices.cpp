#include "rocm/devices.h"

#include <algorithm>

#include "core/json.h"
#include "rocm/library.h"

namespace gp::rocm {
namespace {

std::vector<Gpu> find_gpus() {
  std::vector<const rocprofiler_agent_v0_t*> agents;
  auto keep = [](rocprofiler_agent_version_t, const void** found, size_t count, void* data) {
    for (size_t i = 0; i < count; ++i) {
      auto* agent = static_cast<const rocprofiler_agent_v0_t*>(found[i]);
      if (agent->type == ROCPROFILER_AGENT_TYPE_GPU) {
        static_cast<decltype(agents)*>(data)->push_back(agent);
      }
    }
    return ROCPROFILER_STATUS_SUCCESS;
  };
  GP_ROCM(rocprofiler_query_available_agents, ROCPROFILER_AGENT_INFO_VERSION_0, +keep,
          sizeof(rocprofiler_agent_v0_t), &agents);
  std::sort(agents.begin(), agents.end(), [](auto* a, auto* b) {
    return std::pair(!a->runtime_visibility.hip, a->logical_node_type_id) <
           std::pair(!b->runtime_visibility.hip, b->logical_node_type_id);
  });
  std::vector<Gpu> found;
  for (auto* agent : agents) {
    std::string architecture = agent->name ? agent->name : "";
    bool named = agent->product_name && *agent->product_name;
    found.push_back({agent->id, named ? agent->product_name : architecture, architecture,
                     agent->cu_count, agent->wave_front_size, agent->runtime_visibility.hip != 0});
  }
  return found;
}

}  // namespace

const std::vector<Gpu>& gpus() {
  static const auto* all = new std::vector<Gpu>(find_gpus());
  return *all;
}

int16_t gpu_index(rocprofiler_agent_id_t agent) {
  for (const Gpu& gpu : gpus()) {
    if (gpu.agent.handle == agent.handle) return static_cast<int16_t>(&gpu - gpus().data());
  }
  return -1;
}

std::string devices_json() {
  std::vector<std::string> rows;
  for (const Gpu& gpu : gpus()) {
    if (!gpu.visible) continue;
    // RDNA places a block on a pair of the compute units that the driver counts.
    uint32_t units = gpu.wave_size == 32 ? gpu.compute_units / 2 : gpu.compute_units;
    auto limits = json::object(
        {{"architecture", json::string(gpu.architecture)}, {"units", std::to_string(units)}});
    rows.push_back(json::object(
        {{"name", json::string(gpu.name)}, {"kind", json::string("gpu")}, {"limits", limits}}));
  }
  if (!rows.empty()) return json::array(rows);
  throw std::runtime_error(
      "ROCm sees no GPU. Check that rocminfo lists one, and that HIP_VISIBLE_DEVICES and "
      "ROCR_VISIBLE_DEVICES do not hide it.");
}

}  // namespace gp::rocm
