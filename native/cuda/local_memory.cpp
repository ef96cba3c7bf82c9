#include "cuda/local_memory.h"

#include <array>
#include <map>
#include <set>
#include <string>
#include <tuple>

#include "core/hot.h"
#include "core/lifetimes.h"
#include "cuda/launch_request.h"
#include "cuda/libraries.h"

namespace gp::cuda::local_memory {
namespace {

// A function that takes over the handle of an unloaded one is not asked about, and stays unknown.
struct Sizes {
  std::mutex mutex;
  std::set<CUfunction> asked;
  std::map<std::tuple<std::string, int, int>, int32_t> bytes;
};

// This spares most launches the lock.
struct Recent {
  std::array<CUfunction, 128> functions{};
};

void ask(CUfunction function, const CUpti_CallbackData& call) {
  auto& sizes = per_process<Sizes>();
  if (!call.symbolName || !(Lock(sizes.mutex), sizes.asked.insert(function).second)) return;
  OwnCalls own;
  uint32_t device = 0;
  GP_TRY_CUPTI(cuptiGetDeviceId, call.context, &device);
  const Resources found = Resources::of(function, static_cast<int>(device));
  const std::tuple key(std::string(call.symbolName), found.registers, found.static_shared_bytes);
  Lock lock(sizes.mutex);
  int32_t& bytes = sizes.bytes.try_emplace(key, found.local_bytes).first->second;
  if (bytes != found.local_bytes) bytes = GP_UNKNOWN;
}

}  // namespace

GP_HOT void launched(CUpti_CallbackId id, const CUpti_CallbackData& call) {
  CUfunction function = function_of(id, call);
  auto& recent = per_thread<Recent>().functions;
  const uint64_t hash = reinterpret_cast<uintptr_t>(function) * 0x9E3779B97F4A7C15 >> 32;
  if (function && std::exchange(recent[hash % recent.size()], function) != function)
    ask(function, call);
}

int32_t bytes_of(const char* symbol, int registers, int static_shared_bytes) {
  auto& sizes = per_process<Sizes>();
  Lock lock(sizes.mutex);
  auto found = sizes.bytes.find({symbol, registers, static_shared_bytes});
  return found == sizes.bytes.end() ? GP_UNKNOWN : found->second;
}

}  // namespace gp::cuda::local_memory
