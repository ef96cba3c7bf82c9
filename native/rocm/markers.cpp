#include "rocm/markers.h"

#include <unordered_map>

#include "core/lifetimes.h"
#include "core/ranges.h"
#include "core/records.h"

namespace gp::rocm::markers {
namespace {

struct State {
  std::mutex mutex;
  std::unordered_map<uint64_t, uint64_t> started;  // Our id for each of ROCTx's.
  std::atomic<uint64_t> generation{0};
};

struct Thread {
  std::vector<uint64_t> pushed;
  uint64_t generation = 0;
};

std::vector<uint64_t>& pushed(const State& state) {
  auto& thread = per_thread<Thread>();
  uint64_t generation = state.generation;
  if (std::exchange(thread.generation, generation) != generation) thread.pushed.clear();
  return thread.pushed;
}

void handle(int32_t operation, const rocprofiler_callback_tracing_marker_api_data_t& data) {
  auto& state = per_process<State>();
  auto open = [&] { return ranges::open(data.message ? data.message : ""); };
  switch (operation) {
    case ROCPROFILER_MARKER_CORE_API_ID_roctxMarkA:
      return ranges::close(open());
    case ROCPROFILER_MARKER_CORE_API_ID_roctxRangePushA:
      return pushed(state).push_back(open());
    case ROCPROFILER_MARKER_CORE_API_ID_roctxRangePop:
      if (auto& stack = pushed(state); !stack.empty()) {
        ranges::close(stack.back());
        stack.pop_back();
      }
      return;
    case ROCPROFILER_MARKER_CORE_API_ID_roctxRangeStartA: {
      uint64_t range = open();
      Lock lock(state.mutex);
      state.started[data.started_range] = range;
      return;
    }
    case ROCPROFILER_MARKER_CORE_API_ID_roctxRangeStop:
      if (auto range = (Lock(state.mutex), state.started.extract(data.stopped_range))) {
        ranges::close(range.mapped());
      }
  }
}

// A started range's id is known only on the way out.
void on_marker(rocprofiler_callback_tracing_record_t record, rocprofiler_user_data_t*, void*) {
  if (record.phase != ROCPROFILER_CALLBACK_PHASE_EXIT) return;
  auto* data = static_cast<const rocprofiler_callback_tracing_marker_api_data_t*>(record.payload);
  guarded([&] { handle(record.operation, *data); });
}

}  // namespace

void configure(Context& context) {
  context.add_callback(ROCPROFILER_CALLBACK_TRACING_MARKER_CORE_API, on_marker);
}

void forget_open_ranges() {
  auto& state = per_process<State>();
  ++state.generation;
  Lock lock(state.mutex);
  state.started.clear();
}

}  // namespace gp::rocm::markers
