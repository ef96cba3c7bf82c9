#include "level_zero/views.h"

#include <map>

#include "core/host.h"
#include "core/lifetimes.h"
#include "core/records.h"
#include "core/text.h"
#include "level_zero/devices.h"
#include "level_zero/launches.h"
#include "level_zero/libraries.h"

namespace gp::level_zero::views {
namespace {

// Each launching thread gets one.
constexpr size_t kBufferBytes = 256 << 10;
constexpr uint32_t kViews[] = {pti::kViewKernel, pti::kViewCopy, pti::kViewFill,
                               pti::kViewPeerCopy};

struct Buffers {
  std::mutex mutex;
  // A buffer that is not here came from a profiler that had PTI before us.
  std::map<uint8_t*, std::unique_ptr<uint8_t[]>> lent;
};

// PTI cannot be made to forget a clock that it is given, so it keeps its own, and this converts.
int64_t clock_offset() {
  int64_t offset = 0, narrowest = INT64_MAX;
  for (int attempt = 0; attempt < 5; ++attempt) {
    int64_t before = now(), theirs = static_cast<int64_t>(GP_TRY_PTI(ptiViewGetTimestamp));
    int64_t width = now() - before;
    if (width >= narrowest) continue;
    narrowest = width;
    offset = before + width / 2 - theirs;
  }
  return offset;
}

gp_text copy_name(const pti::Copy& copy) {
  auto side = [](uint32_t memory) { return memory <= pti::kMemoryHost ? 'H' : 'D'; };
  auto has = [&](uint32_t memory) { return copy._mem_src == memory || copy._mem_dst == memory; };
  const char* memory = has(pti::kMemoryUser)     ? " (pageable)"
                       : has(pti::kMemoryHost)   ? " (pinned)"
                       : has(pti::kMemoryShared) ? " (shared)"
                                                 : "";
  return intern(std::string("Memcpy ") + side(copy._mem_src) + "to" + side(copy._mem_dst) + memory);
}

class Decoder {
 public:
  void decode(const pti::Record* record) {
    switch (record->_view_kind) {
      case pti::kViewKernel:
        return kernel(*reinterpret_cast<const pti::Kernel*>(record));
      case pti::kViewCopy: {
        const auto& copy = *reinterpret_cast<const pti::Copy*>(record);
        return transfer(copy, copy_name(copy), copy._device_uuid);
      }
      case pti::kViewPeerCopy: {
        const auto& copy = *reinterpret_cast<const pti::PeerCopy*>(record);
        return transfer(copy, intern("Memcpy PtoP"), copy._src_uuid);
      }
      case pti::kViewFill: {
        const auto& fill = *reinterpret_cast<const pti::Fill*>(record);
        return transfer(fill, intern("Memset"), fill._device_uuid);
      }
      default:
        return;
    }
  }

  int64_t untimed = 0;

 private:
  int64_t host_time(uint64_t timestamp) const { return static_cast<int64_t>(timestamp) + offset_; }

  template <class Work, class Record>
  void finish(Work& work, const Record& record, uint64_t operation, const uint8_t* uuid) {
    Launch launch = per_process<Launches>().take({operation, record._queue_handle,
                                                  host_time(record._append_timestamp),
                                                  host_time(record._submit_timestamp)});
    if (launch.correlation == 0) return;
    // Where the driver gave no times, PTI puts the time of submission for both.
    uint64_t start = record._start_timestamp, end = record._end_timestamp;
    if (start == 0 || end < start || end == record._submit_timestamp) {
      ++untimed;
      return;
    }
    work.start_ns = host_time(start);
    work.end_ns = host_time(end);
    work.correlation = launch.correlation;
    work.device = launch.device != GP_UNKNOWN ? launch.device : device_with_uuid(uuid);
    work.stream = launch.stream;
    emit(work);
  }

  void kernel(const pti::Kernel& record) {
    gp_kernel work{};
    work.name = readable_name(record._name ? record._name : "");
    work.threads = work.grid_x = work.grid_y = work.grid_z = GP_UNKNOWN;
    work.block_x = work.block_y = work.block_z = work.registers = GP_UNKNOWN;
    work.shared_bytes = work.local_bytes = work.carveout = GP_UNKNOWN;
    finish(work, record, record._kernel_id, record._device_uuid);
  }

  template <class Record>
  void transfer(const Record& record, gp_text name, const uint8_t* uuid) {
    gp_transfer work{};
    work.name = name;
    // PTI leaves 0 where it does not know the size, as for an image made before it began.
    work.bytes = record._bytes ? static_cast<int64_t>(record._bytes) : int64_t{GP_UNKNOWN};
    finish(work, record, record._mem_op_id, uuid);
  }

  const int64_t offset_ = clock_offset();
};

void lend_buffer(uint8_t** buffer, size_t* size) {
  *buffer = nullptr;
  *size = 0;
  guarded([&] {
    std::unique_ptr<uint8_t[]> memory(new uint8_t[kBufferBytes]);
    auto& buffers = per_process<Buffers>();
    Lock lock(buffers.mutex);
    *buffer = buffers.lent.emplace(memory.get(), std::move(memory)).first->first;
    *size = kBufferBytes;
  });
}

void receive_buffer(uint8_t* buffer, size_t, size_t used) {
  guarded([&] {
    auto& buffers = per_process<Buffers>();
    auto owned = (Lock(buffers.mutex), buffers.lent.extract(buffer));
    if (!owned || used == 0) return;
    Decoder decoder;
    pti::Record* record = nullptr;
    while (GP_TRY_PTI(ptiViewGetNextRecord, buffer, used, &record) == 0) decoder.decode(record);
    if (decoder.untimed)
      note("The Intel GPU's driver gave no times for some work.", decoder.untimed);
  });
}

}  // namespace

void enable() {
  GP_PTI(ptiViewSetCallbacks, lend_buffer, receive_buffer);
  for (uint32_t view : kViews) GP_PTI(ptiViewEnable, view);
}

void disable() {
  for (uint32_t view : kViews) guarded([&] { GP_PTI(ptiViewDisable, view); });
}

void flush() { GP_PTI(ptiFlushAllViews); }

}  // namespace gp::level_zero::views
