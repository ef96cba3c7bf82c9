#include "rocm/sampling.h"

#include <algorithm>
#include <cstdlib>
#include <map>

#include "core/backend.h"
#include "core/host.h"
#include "core/json.h"
#include "core/lifetimes.h"
#include "core/records.h"
#include "core/text.h"
#include "rocm/code_objects.h"

namespace gp::rocm::sampling {
namespace {

using Method = rocprofiler_pc_sampling_configuration_t;
// Samples name their dispatch, and arrive well within this many further ones.
constexpr size_t kDispatchesKept = 1 << 20;

struct Setting {
  Method method{};
  uint64_t interval = 0;  // In the SDK's unit, which for time is the microsecond.
  std::string obstacle;
};

struct State {
  Buffer buffer;
  std::map<uint64_t, Setting> settings;  // By agent.
  // The low half of a dispatch's id, above its kernel's name.
  std::vector<std::atomic<uint64_t>> dispatches;
};

bool timed(const Method& method) { return method.unit == ROCPROFILER_PC_SAMPLING_UNIT_TIME; }

// The nearest interval that the method allows; for 0, its default.
uint64_t fitted(const Method& method, uint64_t interval) {
  if (interval == 0) interval = timed(method) ? 1000 : 1 << 20;
  interval = std::max<uint64_t>(std::min<uint64_t>(interval, method.max_interval), 1);
  if (method.flags & ROCPROFILER_PC_SAMPLING_CONFIGURATION_FLAGS_INTERVAL_POW2) {
    interval = uint64_t{1} << (63 - __builtin_clzll(interval));
  }
  return std::max<uint64_t>(interval, method.min_interval);
}

std::string in_our_unit(const Method& method, uint64_t interval) {
  return std::to_string(timed(method) ? std::min<uint64_t>(interval, INT64_MAX / 1000) * 1000
                                      : interval);
}

std::string explain(const std::runtime_error& error) {
  auto* failure = dynamic_cast<const SdkError*>(&error);
  switch (failure ? failure->status : ROCPROFILER_STATUS_ERROR) {
    case ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_KERNEL:
      return "The amdgpu driver is too old for PC sampling. Install the one that comes with ROCm.";
    case ROCPROFILER_STATUS_ERROR_NOT_AVAILABLE:
      return "This GPU or its driver cannot sample, or a debugger or another profiler is using it.";
    default:
      return error.what();
  }
}

// Stochastic sampling comes first: it is exact, and gives stall reasons.
std::vector<Method> methods_of(const Gpu& gpu) {
  // The SDK answers no question on sampling without this.
  setenv("ROCPROFILER_PC_SAMPLING_BETA_ENABLED", "ON", 0);
  std::vector<Method> methods;
  auto keep = [](const Method* found, size_t count, void* data) {
    std::copy_if(found, found + count, std::back_inserter(*static_cast<decltype(methods)*>(data)),
                 [](const Method& each) {
                   return timed(each) || each.unit == ROCPROFILER_PC_SAMPLING_UNIT_CYCLES;
                 });
    return ROCPROFILER_STATUS_SUCCESS;
  };
  GP_ROCM(rocprofiler_query_pc_sampling_agent_configurations, gpu.agent, +keep, &methods);
  if (methods.empty()) throw std::runtime_error("This GPU has no PC sampling.");
  std::stable_partition(methods.begin(), methods.end(), [](const Method& each) {
    return each.method == ROCPROFILER_PC_SAMPLING_METHOD_STOCHASTIC;
  });
  return methods;
}

Setting set_up(const Context& context, const Gpu& gpu, const std::string& interval) {
  std::vector<Method> methods = methods_of(gpu);
  auto asked = std::find_if(methods.begin(), methods.end(), [&](const Method& each) {
    return !interval.empty() && timed(each) == contains(interval, "us");
  });
  Setting setting;
  setting.method = asked == methods.end() ? methods.front() : *asked;
  setting.interval = fitted(
      setting.method, asked == methods.end() ? 0 : std::strtoull(interval.c_str(), nullptr, 10));
  GP_ROCM(rocprofiler_configure_pc_sampling_service, context.id(), gpu.agent, setting.method.method,
          setting.method.unit, setting.interval, per_process<State>().buffer.id(), 0);
  return setting;
}

void on_dispatch(rocprofiler_callback_tracing_record_t record, rocprofiler_user_data_t*, void*) {
  auto& dispatches = per_process<State>().dispatches;
  if (record.phase != ROCPROFILER_CALLBACK_PHASE_ENTER || dispatches.empty()) return;
  guarded([&] {
    using Data = rocprofiler_callback_tracing_kernel_dispatch_data_t;
    const auto& info = static_cast<const Data*>(record.payload)->dispatch_info;
    dispatches[info.dispatch_id % kDispatchesKept] =
        info.dispatch_id << 32 | code_objects::describe(info).name;
  });
}

class Decoder {
 public:
  void decode(const rocprofiler_record_header_t& header) {
    if (header.kind == ROCPROFILER_PC_SAMPLING_RECORD_HOST_TRAP_V0_SAMPLE) {
      add(*static_cast<const rocprofiler_pc_sampling_record_host_trap_v0_t*>(header.payload),
          running_);
    } else if (header.kind == ROCPROFILER_PC_SAMPLING_RECORD_STOCHASTIC_V0_SAMPLE) {
      const auto& sample =
          *static_cast<const rocprofiler_pc_sampling_record_stochastic_v0_t*>(header.payload);
      add(sample, sample.wave_issued ? issued_ : stall(sample.snapshot.reason_not_issued));
    }
  }

 private:
  template <class Sample>
  void add(const Sample& sample, gp_text reason) {
    uint64_t dispatch = dispatches_[sample.dispatch_id % kDispatchesKept];
    // Any other was queued while no session sampled.
    if (dispatch == 0 || dispatch >> 32 != static_cast<uint32_t>(sample.dispatch_id)) return;
    uint64_t binary = sample.pc.code_object_id;
    auto [known, is_new] = binaries_.try_emplace(binary);
    if (is_new)
      known->second = {intern(std::to_string(binary)), code_objects::first_address(binary)};
    gp_sample record{};
    record.time_ns = static_cast<int64_t>(sample.timestamp) + clock_offset_;
    record.pc = static_cast<int64_t>(sample.pc.code_object_offset) + known->second.second;
    record.count = 1;
    record.name = record.symbol = static_cast<gp_text>(dispatch);
    record.module = known->second.first;
    record.reason = reason;
    record.backend = backend_;
    emit(record);
  }

  gp_text stall(uint32_t reason) {
    if (stalls_[reason] != 0) return stalls_[reason];
    const char* known =
        GP_TRY_ROCM(rocprofiler_get_pc_sampling_instruction_not_issued_reason_name,
                    static_cast<rocprofiler_pc_sampling_instruction_not_issued_reason_t>(reason));
    std::string name = known ? known : "other_wait";
    if (size_t at = name.find("REASON_"); at != std::string::npos) name.erase(0, at + 7);
    for (char& letter : name) letter += letter >= 'A' && letter <= 'Z' ? 'a' - 'A' : 0;
    return stalls_[reason] = intern(name);
  }

  const std::vector<std::atomic<uint64_t>>& dispatches_ = per_process<State>().dispatches;
  const int64_t clock_offset_ = clock_offset();
  const int8_t backend_ = backend_position("rocm");
  const gp_text running_ = intern("running"), issued_ = intern("selected");
  std::array<gp_text, 16> stalls_{};
  std::map<uint64_t, std::pair<gp_text, int64_t>> binaries_;
};

void receive(const std::vector<rocprofiler_record_header_t*>& headers, int64_t dropped) {
  Decoder decoder;
  bool any_invalid = false;
  for (const auto* header : headers) {
    if (!header || header->category != ROCPROFILER_BUFFER_CATEGORY_PC_SAMPLING) continue;
    any_invalid |= header->kind == ROCPROFILER_PC_SAMPLING_RECORD_INVALID_SAMPLE;
    decoder.decode(*header);
  }
  if (any_invalid) note("The GPU marked some samples as invalid, and they were left out.");
  if (dropped == 0) return;
  gp_sample lost{};
  lost.time_ns = now();
  lost.count = dropped;
  lost.backend = backend_position("rocm");
  emit(lost);
}

}  // namespace

std::string methods_json(const Gpu& gpu) {
  std::vector<std::string> rows;
  std::string obstacle;
  try {
    for (const Method& method : methods_of(gpu)) {
      bool stochastic = method.method == ROCPROFILER_PC_SAMPLING_METHOD_STOCHASTIC;
      rows.push_back(json::array(
          {json::string(stochastic ? "stochastic" : "host trap"),
           json::string(timed(method) ? "ns" : "cycles"), in_our_unit(method, method.min_interval),
           in_our_unit(method, method.max_interval), in_our_unit(method, fitted(method, 0))}));
    }
  } catch (const std::runtime_error& error) {
    obstacle = explain(error);
  }
  return json::object({{"methods", json::array(rows)}, {"obstacle", json::string(obstacle)}});
}

void configure(Context& context, const std::string& interval) {
  auto& state = per_process<State>();
  state.dispatches = std::vector<std::atomic<uint64_t>>(kDispatchesKept);
  state.buffer.create(context, receive);
  context.add_callback(ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH, on_dispatch,
                       {ROCPROFILER_KERNEL_DISPATCH_ENQUEUE});
  for (const Gpu& gpu : gpus()) {
    if (!gpu.visible) continue;
    Setting& setting = state.settings[gpu.agent.handle];
    try {
      setting = set_up(context, gpu, interval);
    } catch (const std::runtime_error& error) {
      setting.obstacle = explain(error);
    }
  }
}

std::string setting_json(const Gpu& gpu) {
  const auto& settings = per_process<State>().settings;
  auto found = settings.find(gpu.agent.handle);
  if (found == settings.end()) return "{}";
  const Setting& setting = found->second;
  if (setting.interval == 0) return json::object({{"obstacle", json::string(setting.obstacle)}});
  return json::object({{"unit", json::string(timed(setting.method) ? "ns" : "cycles")},
                       {"interval", in_our_unit(setting.method, setting.interval)}});
}

void flush() { per_process<State>().buffer.flush(); }

}  // namespace gp::rocm::sampling
