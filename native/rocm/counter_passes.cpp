#include "rocm/counter_passes.h"

#include <unistd.h>

#include <cstdlib>
#include <map>

#include "core/json.h"
#include "core/lifetimes.h"
#include "core/records.h"
#include "core/text.h"
#include "rocm/library.h"

namespace gp::rocm {
namespace {

using Ids = std::vector<rocprofiler_counter_id_t>;

// A configuration may be in use until its kernel ends, so each is kept and used again.
struct Configurations {
  std::mutex mutex;
  std::map<std::vector<uint64_t>, rocprofiler_counter_config_id_t> made;  // By agent and counters.
};

rocprofiler_counter_info_v0_t info_of(rocprofiler_counter_id_t counter) {
  rocprofiler_counter_info_v0_t info{};
  GP_ROCM(rocprofiler_query_counter_info, counter, ROCPROFILER_COUNTER_INFO_VERSION_0, &info);
  info.id = counter;
  return info;
}

std::string folder_of(const std::string& path) { return path.substr(0, path.rfind('/')); }

// The SDK aborts the process if these are missing, as they may be from a package's copy of it.
void require_definitions() {
  const char* chosen = std::getenv("ROCPROFILER_METRICS_PATH");
  std::string folder =
      chosen ? chosen : folder_of(folder_of(sdk_file())) + "/share/rocprofiler-sdk";
  for (const char* name : {"/counter_defs.yaml", "/config.yaml"}) {  // Its old and new names.
    if (access((folder + name).c_str(), R_OK) == 0) return;
  }
  throw std::runtime_error("Its counter definitions are not in " + folder +
                           ". Set ROCPROFILER_METRICS_PATH to the share/rocprofiler-sdk folder " +
                           "of a ROCm of the same version.");
}

std::map<std::string, rocprofiler_counter_info_v0_t> offered(const Gpu& gpu) {
  require_definitions();
  Ids ids;
  auto keep = [](rocprofiler_agent_id_t, rocprofiler_counter_id_t* found, size_t count,
                 void* data) {
    static_cast<Ids*>(data)->insert(static_cast<Ids*>(data)->end(), found, found + count);
    return ROCPROFILER_STATUS_SUCCESS;
  };
  GP_ROCM(rocprofiler_iterate_agent_supported_counters, gpu.agent, +keep, &ids);
  std::map<std::string, rocprofiler_counter_info_v0_t> named;
  for (auto id : ids) {
    if (auto info = info_of(id); info.name && !info.is_constant) named.emplace(info.name, info);
  }
  return named;
}

// Only trying tells whether counters fit the hardware together.
rocprofiler_status_t try_together(const Gpu& gpu, Ids ids) {
  rocprofiler_counter_config_id_t config{};
  auto status =
      GP_TRY_ROCM(rocprofiler_create_counter_config, gpu.agent, ids.data(), ids.size(), &config);
  if (status == ROCPROFILER_STATUS_SUCCESS) GP_ROCM(rocprofiler_destroy_counter_config, config);
  return status;
}

void place(const Gpu& gpu, rocprofiler_counter_id_t counter, std::vector<Ids>& groups) {
  for (Ids& group : groups) {
    group.push_back(counter);
    if (try_together(gpu, group) == ROCPROFILER_STATUS_SUCCESS) return;
    group.pop_back();
  }
  check("rocprofiler_create_counter_config", try_together(gpu, {counter}));
  groups.push_back({counter});
}

rocprofiler_counter_config_id_t configuration(const Gpu& gpu, Ids& ids) {
  std::vector<uint64_t> key{gpu.agent.handle};
  for (auto id : ids) key.push_back(id.handle);
  auto& known = per_process<Configurations>();
  Lock lock(known.mutex);
  auto& config = known.made[key];
  if (config.handle == 0) {
    GP_ROCM(rocprofiler_create_counter_config, gpu.agent, ids.data(), ids.size(), &config);
  }
  return config;
}

}  // namespace

std::string counters_json(const Gpu& gpu) {
  std::vector<std::string> rows;
  for (const auto& [name, info] : offered(gpu)) {
    rows.push_back(json::strings({name, info.description ? info.description : ""}));
  }
  return json::array(rows);
}

Passes plan_passes(const Gpu& gpu, const std::vector<std::string>& names) {
  auto known = offered(gpu);
  std::vector<Ids> groups;
  for (const auto& name : names) {
    try {
      auto found = known.find(name);
      if (found == known.end()) throw std::runtime_error("It has no such counter.");
      place(gpu, found->second.id, groups);
    } catch (const std::runtime_error& error) {
      note(name + " was not collected on " + gpu.name + ". " + error.what());
    }
  }
  Passes passes;
  for (Ids& group : groups) passes.push_back(configuration(gpu, group));
  return passes;
}

gp_text counter_name(rocprofiler_counter_id_t counter) {
  const char* name = info_of(counter).name;
  return intern(name ? name : "");
}

}  // namespace gp::rocm
