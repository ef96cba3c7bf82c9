#include "rocm/code_objects.h"

#include <fstream>
#include <unordered_map>

#include "core/lifetimes.h"
#include "core/records.h"
#include "core/text.h"
#include "rocm/devices.h"

namespace gp::rocm::code_objects {
namespace {

struct Binary {
  std::string uri, image;
  int64_t first_address = 0;
  int16_t device = -1;
};

struct Kernel {
  std::string symbol;
  uint32_t registers, accumulators;
  gp_text name = 0;  // Demangled at its first run, as a framework loads many that it never runs.
};

// Nothing is removed at an unload, since records of its kernels may still be on their way.
struct State {
  std::mutex mutex;
  bool keep_images = false, knows_gfx950 = false;
  std::unordered_map<uint64_t, Binary> binaries;
  std::unordered_map<uint64_t, Kernel> kernels;
};

std::string_view chip_of(int16_t device) {
  return device < 0 ? std::string_view() : gpus()[device].architecture;
}

void add(const rocprofiler_callback_tracing_code_object_load_data_t& loaded, State& state) {
  Binary& binary = state.binaries[loaded.code_object_id];
  binary.uri = loaded.uri ? loaded.uri : "";
  binary.device = gpu_index(loaded.agent_id);
  binary.first_address = static_cast<int64_t>(loaded.load_base) - loaded.load_delta;
  if (state.keep_images && loaded.storage_type == ROCPROFILER_CODE_OBJECT_STORAGE_TYPE_MEMORY &&
      !starts_with(binary.uri, "file://")) {
    binary.image.assign(reinterpret_cast<const char*>(loaded.memory_base), loaded.memory_size);
  }
}

void add(const rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t& loaded,
         State& state) {
  // The symbol is that of the kernel's descriptor.
  std::string symbol = loaded.kernel_name ? loaded.kernel_name : "";
  if (symbol.size() > 3 && symbol.substr(symbol.size() - 3) == ".kd") {
    symbol.resize(symbol.size() - 3);
  }
  state.kernels[loaded.kernel_id] = {symbol, loaded.arch_vgpr_count, loaded.accum_vgpr_count};
  state.knows_gfx950 |= loaded.accum_vgpr_count != 0 &&
                        chip_of(state.binaries[loaded.code_object_id].device) == "gfx950";
}

void on_code_object(rocprofiler_callback_tracing_record_t record, rocprofiler_user_data_t*, void*) {
  if (record.phase != ROCPROFILER_CALLBACK_PHASE_LOAD) return;
  guarded([&] {
    using Loaded = rocprofiler_callback_tracing_code_object_load_data_t;
    using Symbol = rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t;
    auto& state = per_process<State>();
    Lock lock(state.mutex);
    if (record.operation == ROCPROFILER_CODE_OBJECT_LOAD) {
      add(*static_cast<const Loaded*>(record.payload), state);
    } else if (record.operation == ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER) {
      add(*static_cast<const Symbol*>(record.payload), state);
    }
  });
}

int16_t vector_registers(const Kernel& kernel, std::string_view chip, const State& state) {
  // Many versions of the SDK take this chip for an older one: they halve its registers, and never
  // report accumulators.
  if (chip == "gfx950" && !state.knows_gfx950) return GP_UNKNOWN;
  // Only on gfx908 do the accumulators have a register file of their own.
  return static_cast<int16_t>(kernel.registers + (chip == "gfx908" ? 0 : kernel.accumulators));
}

// The SDK's grids count threads, and the last block along an axis may be partly filled.
int32_t blocks(uint32_t threads, uint32_t block) {
  uint64_t count = block ? (uint64_t{threads} + block - 1) / block : UINT64_MAX;
  return count <= INT32_MAX ? static_cast<int32_t>(count) : GP_UNKNOWN;
}

}  // namespace

void configure(Context& context, bool keep_images) {
  per_process<State>().keep_images = keep_images;
  context.add_callback(ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT, on_code_object);
}

gp_kernel describe(const rocprofiler_kernel_dispatch_info_t& dispatch) {
  const rocprofiler_dim3_t &grid = dispatch.grid_size, &block = dispatch.workgroup_size;
  gp_kernel work{};
  work.device = gpu_index(dispatch.agent_id);
  work.grid_x = blocks(grid.x, block.x);
  work.grid_y = blocks(grid.y, block.y);
  work.grid_z = blocks(grid.z, block.z);
  work.block_x = static_cast<int16_t>(block.x);
  work.block_y = static_cast<int16_t>(block.y);
  work.block_z = static_cast<int16_t>(block.z);
  work.threads = static_cast<int64_t>(uint64_t{grid.x} * grid.y * grid.z);
  work.shared_bytes = static_cast<int32_t>(dispatch.group_segment_size);
  work.local_bytes = static_cast<int32_t>(dispatch.private_segment_size);
  work.carveout = GP_UNKNOWN;
  work.registers = GP_UNKNOWN;

  auto& state = per_process<State>();
  Lock lock(state.mutex);
  auto found = state.kernels.find(dispatch.kernel_id);
  if (found == state.kernels.end()) {
    work.name = intern("(kernel loaded before gpuprof_nb)");
    return work;
  }
  Kernel& kernel = found->second;
  if (kernel.name == 0) kernel.name = intern(demangle(kernel.symbol.c_str()));
  work.name = kernel.name;
  work.registers = vector_registers(kernel, chip_of(work.device), state);
  return work;
}

Purpose purpose_of(gp_text kernel) {
  std::string_view name = text_value(kernel);
  if (!starts_with(name, "__amd_rocclr_")) return Purpose::kUser;
  if (starts_with(name, "__amd_rocclr_copy")) return Purpose::kCopy;
  return starts_with(name, "__amd_rocclr_fill") ? Purpose::kFill : Purpose::kRuntime;
}

int64_t first_address(uint64_t code_object) {
  auto& state = per_process<State>();
  Lock lock(state.mutex);
  auto found = state.binaries.find(code_object);
  return found == state.binaries.end() ? 0 : found->second.first_address;
}

std::string locate(uint64_t code_object, const std::string& spare) {
  auto& state = per_process<State>();
  Lock lock(state.mutex);
  auto found = state.binaries.find(code_object);
  if (found == state.binaries.end()) return "";
  const Binary& binary = found->second;
  if (!binary.image.empty()) std::ofstream(spare, std::ios::binary) << binary.image;
  return binary.uri;
}

}  // namespace gp::rocm::code_objects
