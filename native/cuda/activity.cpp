#include "cuda/activity.h"

#include <sys/utsname.h>

#include <cstring>
#include <map>
#include <unordered_map>

#include "core/backend.h"
#include "core/host.h"
#include "core/lifetimes.h"
#include "core/records.h"
#include "core/text.h"
#include "core/waiting.h"
#include "cuda/graph_nodes.h"
#include "cuda/libraries.h"
#include "cuda/local_memory.h"
#include "cuda/records.h"
#include "cuda/shape.h"

namespace gp::cuda::activity {
namespace {

constexpr size_t kBufferBytes = 1 << 20;
constexpr int64_t kLongestDeliveryNs = 1'000'000'000;
constexpr CUpti_ActivityKind kKinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                         CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
                                         CUPTI_ACTIVITY_KIND_MEMSET};

struct Loan {
  std::unique_ptr<uint8_t[]> memory;
  int64_t received_before;
};

struct State {
  std::mutex mutex;
  // A buffer that is not here came from a profiler that had CUPTI before us.
  std::map<uint8_t*, Loan> lent;
  int64_t received = 0;
  std::atomic<int64_t> since_oldest{0};
  std::unordered_map<std::string, gp_text> demangled;
  std::atomic<bool> claimed{false}, is_enabled{false};
  std::atomic<int64_t> clock_offset{0};
  std::atomic<int> deliveries{0};

  void recount() {
    int64_t first = received;
    int64_t held = 0;
    for (const auto& entry : lent) {
      first = std::min(first, entry.second.received_before);
      held += entry.second.received_before != INT64_MAX;
    }
    since_oldest = received - first + held * (kBufferBytes / sizeof(KernelRecord));
  }
};

// While it exists, this thread may have records that CUPTI no longer has, and no session has yet.
struct Delivery {
  Delivery() { ++per_process<State>().deliveries; }
  ~Delivery() { --per_process<State>().deliveries; }
};

const char* memory_name(uint8_t kind) {
  switch (kind) {
    case CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE:
      return " (pageable)";
    case CUPTI_ACTIVITY_MEMORY_KIND_PINNED:
      return " (pinned)";
    case CUPTI_ACTIVITY_MEMORY_KIND_MANAGED:
    case CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC:
      return " (managed)";
    default:
      return "";
  }
}

template <class Copy>
gp_text copy_name(const Copy& copy) {
  // In the order of CUpti_ActivityMemcpyKind.
  constexpr const char* kDirections[] = {"",      " HtoD", " DtoH", " HtoA", " AtoH", " AtoA",
                                         " AtoD", " DtoA", " DtoD", " HtoH", " PtoP"};
  const char* direction = copy.copyKind < std::size(kDirections) ? kDirections[copy.copyKind] : "";
  const char* memory =
      *memory_name(copy.srcKind) ? memory_name(copy.srcKind) : memory_name(copy.dstKind);
  return intern(std::string("Memcpy") + direction + memory);
}

class Decoder {
 public:
  void decode(const CUpti_Activity* record) {
    switch (record->kind) {
      case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        return kernel(*reinterpret_cast<const KernelRecord*>(record));
      case CUPTI_ACTIVITY_KIND_MEMCPY:
        return copy(*reinterpret_cast<const CopyRecord*>(record));
      case CUPTI_ACTIVITY_KIND_MEMCPY2:
        return copy(*reinterpret_cast<const PeerCopyRecord*>(record));
      case CUPTI_ACTIVITY_KIND_MEMSET:
        return transfer(*reinterpret_cast<const FillRecord*>(record), intern("Memset"));
      default:
        return;
    }
  }

  // A graph has one call for many records, so its call cannot show that some are lost.
  int64_t unfinished_in_graphs = 0;

 private:
  template <class Work, class Record>
  void finish(Work& work, const Record& record) {
    if (record.start == 0 || record.end < record.start) {
      // CUPTI gives some copy nodes a second record, of the driver's kernel, which never finishes.
      unfinished_in_graphs += record.graphId != 0 && !starts_with(text_value(work.name), "memcpy");
      return;
    }
    work.start_ns = static_cast<int64_t>(record.start) + clock_offset_;
    work.end_ns = static_cast<int64_t>(record.end) + clock_offset_;
    work.correlation = base_ + record.correlationId;
    work.device = static_cast<int16_t>(record.deviceId);
    work.stream = static_cast<int32_t>(record.streamId);
    if (record.graphId) work.captured = graph_nodes::stack_of(record.graphNodeId);
    emit(work);
  }

  void kernel(const KernelRecord& record) {
    gp_kernel work = kernel_shaped({record.gridX, record.gridY, record.gridZ},
                                   {record.blockX, record.blockY, record.blockZ});
    work.name = kernel_name(record.name);
    work.registers = static_cast<int16_t>(record.registersPerThread);
    work.shared_bytes = record.staticSharedMemory + record.dynamicSharedMemory;
    work.local_bytes = local_bytes(record);
    work.carveout = record.isSharedMemoryCarveoutRequested
                        ? static_cast<int8_t>(record.sharedMemoryCarveoutRequested)
                        : int8_t{GP_UNKNOWN};
    work.graph = static_cast<int32_t>(record.graphId);
    finish(work, record);
  }

  template <class Record>
  void copy(const Record& record) {
    transfer(record, copy_name(record));
  }

  template <class Record>
  void transfer(const Record& record, gp_text name) {
    gp_transfer work{};
    work.name = name;
    work.bytes = static_cast<int64_t>(record.bytes);
    finish(work, record);
  }

  // CUPTI gives all runs of a kernel the same pointer, which is trusted for one buffer only.
  gp_text kernel_name(const char* symbol) {
    auto [known, is_new] = names_.try_emplace(symbol);
    if (is_new && symbol) {
      auto& state = per_process<State>();
      Lock lock(state.mutex);
      gp_text& name = state.demangled[symbol];
      if (name == 0) name = intern(demangle(symbol));
      known->second = name;
    }
    return known->second;
  }

  int32_t local_bytes(const KernelRecord& record) {
    const std::tuple key(record.name, int{record.registersPerThread},
                         int{record.staticSharedMemory});
    auto [known, is_new] = local_bytes_.try_emplace(key, GP_UNKNOWN);
    if (is_new && record.name) known->second = std::apply(local_memory::bytes_of, key);
    return known->second;
  }

  const int64_t base_ = correlation_base("cuda"), clock_offset_ = per_process<State>().clock_offset;
  std::unordered_map<const char*, gp_text> names_;
  std::map<std::tuple<const char*, int, int>, int32_t> local_bytes_;
};

void CUPTIAPI lend_buffer(uint8_t** buffer, size_t* size, size_t* most_records) {
  *buffer = nullptr;
  *size = *most_records = 0;
  guarded([&] {
    std::unique_ptr<uint8_t[]> memory(new uint8_t[kBufferBytes]);
    auto& state = per_process<State>();
    Lock lock(state.mutex);
    *buffer = memory.get();
    state.lent.emplace(*buffer, Loan{std::move(memory), state.received});
    state.recount();
    *size = kBufferBytes;
  });
}

void CUPTIAPI receive_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t used) {
  guarded([&] {
    const Delivery delivery;
    auto& state = per_process<State>();
    auto owned = (Lock(state.mutex), state.lent.extract(buffer));
    if (!owned) return;
    Decoder decoder;
    CUpti_Activity* record = nullptr;
    int64_t count = 0;
    while (GP_TRY_CUPTI(cuptiActivityGetNextRecord, buffer, used, &record) == CUPTI_SUCCESS) {
      decoder.decode(record), ++count;
    }
    {
      Lock lock(state.mutex);
      state.received += count;
      state.recount();
    }
    if (decoder.unfinished_in_graphs) {
      note("Some work in CUDA graphs has no times, as it never finished.",
           decoder.unfinished_in_graphs);
    }
  });
}

// As cupti_activity.h gives it. WSL's kernels have Microsoft's name in their release.
clockid_t default_clock() {
  utsname system{};
  uname(&system);
  return strcasestr(system.release, "microsoft") ? CLOCK_MONOTONIC_RAW : CLOCK_REALTIME;
}

// CUPTI cannot be made to forget this function, so for later users it acts as CUPTI's default.
uint64_t CUPTIAPI timestamp() {
  bool ours = per_process<State>().claimed.load(std::memory_order_relaxed);
  static const clockid_t theirs = default_clock();
  return static_cast<uint64_t>(ours ? now() : clock_ns(theirs));
}

int64_t take_dropped_count() {
  size_t dropped = 0;
  GP_TRY_CUPTI(cuptiActivityGetNumDroppedRecords, nullptr, 0, &dropped);
  return static_cast<int64_t>(dropped);
}

}  // namespace

void claim() {
  auto& state = per_process<State>();
  state.claimed = true;
  state.clock_offset = 0;
  if (GP_TRY_CUPTI(cuptiActivityRegisterTimestampCallback, timestamp) != CUPTI_SUCCESS) {
    uint64_t theirs = 0;
    GP_CUPTI(cuptiGetTimestamp, &theirs);
    state.clock_offset = now() - static_cast<int64_t>(theirs);
  }
  GP_CUPTI(cuptiActivityRegisterCallbacks, lend_buffer, receive_buffer);
  take_dropped_count();  // What an earlier user lost is not ours to report.
}

void release() {
  auto& state = per_process<State>();
  state.claimed = false;
  // A buffer that never came back blocks nothing of a later session's.
  Lock lock(state.mutex);
  for (auto& entry : state.lent) entry.second.received_before = INT64_MAX;
  state.recount();
}

int64_t host_time(uint64_t timestamp) {
  return static_cast<int64_t>(timestamp) + per_process<State>().clock_offset;
}

bool is_enabled() { return per_process<State>().is_enabled; }

void set_enabled(bool enabled) {
  per_process<State>().is_enabled = enabled;
  for (CUpti_ActivityKind kind : kKinds) {
    if (enabled) {
      GP_CUPTI(cuptiActivityEnable, kind);
    } else {
      GP_CUPTI(cuptiActivityDisable, kind);
    }
  }
}

int64_t records_since_oldest_unfinished() { return per_process<State>().since_oldest; }

void flush(bool forced) {
  const Delivery delivery;
  GP_CUPTI(cuptiActivityFlushAll, forced ? CUPTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
  if (int64_t dropped = take_dropped_count()) {
    note("CUPTI lost records for want of buffer space.", dropped);
  }
}

// A lock would do, but a launch may flush from inside CUPTI's handler, with CUPTI's own locks held.
void flush_all(bool forced) {
  auto await_others = [] {
    wait_until([] { return per_process<State>().deliveries == 0; }, kLongestDeliveryNs);
  };
  await_others();
  flush(forced);
  await_others();
}

}  // namespace gp::cuda::activity
