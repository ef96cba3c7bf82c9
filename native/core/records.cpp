#include "core/records.h"

#include <algorithm>
#include <new>
#include <vector>

#include "core/blocks.h"
#include "core/hot.h"
#include "core/lifetimes.h"
#include "core/text.h"

namespace gp {
namespace {

// A thread's first chunk is small, since many threads launch little. The rest are whole blocks.
constexpr size_t kFirstCapacity = 128;

using Chunks = std::array<std::shared_ptr<Chunk>, GP_TABLES>;

}  // namespace

Chunk::Chunk(size_t bytes, size_t records)
    : record_bytes(bytes),
      capacity(records),
      data(records > kFirstCapacity ? blocks::take() : new std::byte[bytes * records]) {}

Chunk::~Chunk() { capacity > kFirstCapacity ? blocks::give_back(data) : delete[] data; }

struct Exchange {
  std::mutex mutex;
  std::vector<Chunks*> threads;
  std::vector<Inbox*> inboxes;
  std::atomic<uint64_t> opened{0};
  std::atomic<int64_t> out_of_memory{0};

  void hand_over(size_t table, const std::shared_ptr<Chunk>& chunk) {
    if (!chunk) return;
    size_t size = chunk->size.load(std::memory_order_acquire);
    if (size == chunk->handed_over) return;
    for (Inbox* inbox : inboxes) {
      inbox->slices_[table].push_back({chunk, chunk->handed_over, size});
      inbox->received_bytes_ += (size - chunk->handed_over) * chunk->record_bytes;
    }
    chunk->handed_over = size;
  }

  void hand_over(const Chunks& chunks) {
    for (size_t table = 0; table < chunks.size(); ++table) hand_over(table, chunks[table]);
  }

  void collect() {
    for (Chunks* chunks : threads) hand_over(*chunks);
  }
};

namespace {

struct ThreadChunks {
  Exchange& exchange = per_process<Exchange>();
  Chunks chunks;

  ThreadChunks() {
    Lock lock(exchange.mutex);
    exchange.threads.push_back(&chunks);
  }

  ~ThreadChunks() {
    Lock lock(exchange.mutex);
    exchange.hand_over(chunks);
    exchange.threads.erase(std::find(exchange.threads.begin(), exchange.threads.end(), &chunks));
  }

  Chunk* writable(gp_table table, size_t record_bytes) {
    auto& chunk = chunks[table];
    if (chunk && chunk->size.load(std::memory_order_relaxed) < chunk->capacity) return chunk.get();
    auto fresh = std::make_shared<Chunk>(record_bytes,
                                         chunk ? blocks::kBytes / record_bytes : kFirstCapacity);
    Lock lock(exchange.mutex);
    exchange.hand_over(table, chunk);
    chunk = std::move(fresh);
    return chunk.get();
  }
};

}  // namespace

GP_HOT Chunk* writable_chunk(gp_table table, size_t record_bytes) noexcept {
  try {
    return per_thread<ThreadChunks>().writable(table, record_bytes);
  } catch (const std::bad_alloc&) {
    ++per_process<Exchange>().out_of_memory;
    return nullptr;
  }
}

void note(std::string_view sentence, int64_t dropped) noexcept {
  try {
    emit(gp_note{dropped, intern(sentence)});
  } catch (const std::bad_alloc&) {
    ++per_process<Exchange>().out_of_memory;
  }
}

uint64_t current_audience() { return per_process<Exchange>().opened; }

void collect_records() {
  auto& exchange = per_process<Exchange>();
  if (int64_t lost = exchange.out_of_memory.exchange(0)) {
    note("Records were lost because host memory ran out. Profile less, with --duration.", lost);
  }
  Lock lock(exchange.mutex);
  exchange.collect();
}

void Inbox::open() {
  auto& exchange = per_process<Exchange>();
  Lock lock(exchange.mutex);
  exchange.collect();
  exchange.inboxes.push_back(this);
  ++exchange.opened;
}

void Inbox::close() {
  collect_records();
  auto& exchange = per_process<Exchange>();
  Lock lock(exchange.mutex);
  auto& inboxes = exchange.inboxes;
  inboxes.erase(std::remove(inboxes.begin(), inboxes.end(), this), inboxes.end());
}

void Inbox::add(gp_table table, const void* record, size_t bytes) {
  auto chunk = std::make_shared<Chunk>(bytes, 1);
  std::memcpy(chunk->data, record, bytes);
  Lock lock(per_process<Exchange>().mutex);
  slices_[table].push_back({std::move(chunk), 0, 1});
}

size_t Inbox::take(gp_table table, std::byte* out, size_t capacity, size_t& left) {
  Lock lock(per_process<Exchange>().mutex);
  auto& slices = slices_[table];
  size_t taken = 0;
  while (taken < capacity && !slices.empty()) {
    Slice& slice = slices.front();
    size_t count = std::min(capacity - taken, slice.end - slice.begin);
    size_t bytes = slice.chunk->record_bytes;
    std::memcpy(out + taken * bytes, slice.chunk->data + slice.begin * bytes, count * bytes);
    taken += count;
    slice.begin += count;
    if (slice.begin == slice.end) slices.pop_front();
  }
  left = 0;
  for (const Slice& slice : slices) left += slice.end - slice.begin;
  return taken;
}

}  // namespace gp
