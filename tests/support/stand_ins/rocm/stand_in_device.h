// What the stand-in SDK does when the runtime makes a call or queues work.
#pragma once

#include <time.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "stand_in_state.h"

namespace stand_in {

thread_local uint64_t current_call = 0;

// An hour ahead, as CLOCK_BOOTTIME is on a machine that has slept.
uint64_t timestamp() {
  timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (time.tv_sec + 3600) * 1'000'000'000ULL + time.tv_nsec;
}

// Those that hear of the entry also hear of the exit, though they have stopped since.
void announce(rocprofiler_callback_tracing_kind_t kind, int operation, void* payload,
              const std::function<void()>& body = nullptr) {
  std::vector<std::pair<rocprofiler_callback_tracing_cb_t, rocprofiler_user_data_t>> listeners;
  for (Context& context : state.contexts) {
    auto found = context.callbacks.find(kind);
    if (!context.running || found == context.callbacks.end()) continue;
    auto& [callback, operations] = found->second;
    if (operations.empty() || operations.count(operation)) listeners.push_back({callback, {}});
  }
  rocprofiler_callback_tracing_record_t record{
      {}, 0, {current_call, {}, 0}, kind, operation, ROCPROFILER_CALLBACK_PHASE_ENTER, payload};
  for (auto& [callback, data] : listeners) callback(record, &data, nullptr);
  if (!body) return;
  body();
  record.phase = ROCPROFILER_CALLBACK_PHASE_EXIT;
  for (auto& [callback, data] : listeners) callback(record, &data, nullptr);
}

template <class Record>
void put(Buffer& buffer, uint32_t category, uint32_t kind, const Record& record) {
  if (room_for_records >= 0 && buffer.records.size() >= size_t(room_for_records)) {
    return void(++buffer.dropped);
  }
  auto copy = std::make_shared<Record>(record);
  buffer.records.push_back({{category, kind, copy.get()}, copy});
}

void later(std::function<void()> finish) {
  Lock lock(state.mutex);
  state.queued.emplace_back(state.flushes + 3, std::move(finish));
}

template <class Record>
void trace(Record record, rocprofiler_external_correlation_id_request_kind_t request) {
  record.correlation_id.internal = current_call;
  record.start_timestamp = timestamp();
  record.end_timestamp = record.start_timestamp + 1000;
  for (Context& context : state.contexts) {
    if (!context.running || !context.buffers.count(record.kind)) continue;
    if (context.request) {
      context.request(0, {}, request, 1, current_call, &record.correlation_id.external, nullptr);
    }
    Buffer* buffer = context.buffers.at(record.kind);
    later([=] { put(*buffer, ROCPROFILER_BUFFER_CATEGORY_TRACING, record.kind, record); });
  }
}

uint64_t load(const std::string& symbol) {
  if (uint64_t known = state.kernels[symbol]) return known;
  uint64_t id = state.kernels[symbol] = ++state.last_id;
  rocprofiler_callback_tracing_code_object_load_data_t binary{};
  binary.code_object_id = id;
  binary.uri = "memory://1#offset=0x1&size=1";
  binary.load_delta = binary.load_base = kLoadBase;
  binary.storage_type = ROCPROFILER_CODE_OBJECT_STORAGE_TYPE_MEMORY;
  binary.memory_base = reinterpret_cast<uint64_t>(image ? image : "");
  binary.memory_size = image_size;
  announce(ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT, ROCPROFILER_CODE_OBJECT_LOAD, &binary);
  std::string name = symbol + ".kd";
  rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t kernel{
      0, id, id, name.c_str(), {}, 96, 32};
  announce(ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT,
           ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER, &kernel);
  return id;
}

// Each counter comes in two parts. SQ_WAVES adds up to the waves, and any other to its number.
void count(const Context& context, const rocprofiler_kernel_dispatch_info_t& info) {
  rocprofiler_dispatch_counting_service_data_t data{0, {current_call, {}}, 0, 0, info};
  rocprofiler_counter_config_id_t config{};
  rocprofiler_user_data_t carried{};
  context.choose_counters(data, &config, &carried, nullptr);
  if (config.handle == 0) return;
  Lock lock(state.mutex);
  std::vector<rocprofiler_counter_record_t> values;
  for (uint64_t counter : state.configurations.at(config.handle)) {
    double total = counter == 1 ? (info.grid_size.x + 63) / 64 : counter;
    for (uint64_t part : {0, 1}) values.push_back({counter << 48 | part, total / 2, {}});
  }
  later([=, take = context.take_counters]() mutable {
    later([=]() mutable { take(data, values.data(), values.size(), carried, nullptr); });
  });
}

// Three samples for each dispatch: when stochastic, one that issued and two that waited.
void sample(Buffer* buffer, const rocprofiler_kernel_dispatch_info_t& info) {
  auto add = [&](auto record, uint32_t kind) {
    record.pc = {info.kernel_id, sampled_address};
    record.timestamp = timestamp();
    record.dispatch_id = info.dispatch_id;
    later([=] { put(*buffer, ROCPROFILER_BUFFER_CATEGORY_PC_SAMPLING, kind, record); });
  };
  for (int i = 0; i < 3; ++i) {
    rocprofiler_pc_sampling_record_stochastic_v0_t stochastic{};
    stochastic.wave_issued = i == 0;
    stochastic.snapshot.reason_not_issued = 3;
    if (sampling_method == ROCPROFILER_PC_SAMPLING_METHOD_STOCHASTIC) {
      add(stochastic, ROCPROFILER_PC_SAMPLING_RECORD_STOCHASTIC_V0_SAMPLE);
    } else {
      add(rocprofiler_pc_sampling_record_host_trap_v0_t{},
          ROCPROFILER_PC_SAMPLING_RECORD_HOST_TRAP_V0_SAMPLE);
    }
  }
}

void dispatch(const char* symbol, int gpu, uint32_t threads) {
  if (state.came_late && !sees_old_queues) return;
  std::lock_guard queue(state.queue);
  rocprofiler_kernel_dispatch_info_t info{
      0,           {kFirstGpu + gpu}, {4}, load(symbol), ++state.last_id, 16, 4096,
      {256, 1, 1}, {threads, 1, 1},   {}};
  rocprofiler_callback_tracing_kernel_dispatch_data_t data{0, 0, 0, info};
  announce(ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH, ROCPROFILER_KERNEL_DISPATCH_ENQUEUE, &data,
           [&] {
             for (Context& context : state.contexts) {
               if (!context.running) continue;
               if (context.choose_counters) count(context, info);
               auto sampled = context.sampled.find(info.agent_id.handle);
               if (sampled != context.sampled.end()) sample(sampled->second, info);
             }
             rocprofiler_buffer_tracing_kernel_dispatch_record_t record{};
             record.kind = ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH;
             record.dispatch_info = info;
             trace(record, ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_KERNEL_DISPATCH);
           });
}

void copy(uint32_t direction, size_t bytes) {
  bool inward = direction == ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE;
  rocprofiler_buffer_tracing_memory_copy_record_t record{};
  record.kind = ROCPROFILER_BUFFER_TRACING_MEMORY_COPY;
  record.operation = rocprofiler_memory_copy_operation_t(direction);
  record.src_agent_id = {inward ? kCpu : kFirstGpu};
  record.dst_agent_id = {inward ? kFirstGpu : kCpu};
  record.bytes = bytes;
  trace(record, ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_MEMORY_COPY);
}

void call(const char* name, void* first_argument, int stream, const std::function<void()>& body) {
  auto* known = std::find(std::begin(kFunctions), std::end(kFunctions), std::string(name));
  rocprofiler_callback_tracing_hip_stream_data_t in{0, {uint64_t(stream)}};
  rocprofiler_callback_tracing_hip_api_data_t data{0, first_argument};
  constexpr int kStreamPerThread = 2;
  for (Context& context : state.contexts) {
    bool asks = context.running && context.callbacks.count(ROCPROFILER_CALLBACK_TRACING_HIP_STREAM);
    if (asks && version < 10100 && stream == kStreamPerThread) throw std::out_of_range("stream");
  }
  current_call = ++state.last_id;
  announce(ROCPROFILER_CALLBACK_TRACING_HIP_STREAM, ROCPROFILER_HIP_STREAM_SET, &in, [&] {
    announce(ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API, known - kFunctions, &data, body);
  });
}

void marker(int operation, const char* message, uint64_t range) {
  rocprofiler_callback_tracing_marker_api_data_t data{};
  data.stopped_range = range;
  if (message) data.message = message;
  announce(ROCPROFILER_CALLBACK_TRACING_MARKER_CORE_API, operation, &data,
           [&] { data.started_range = range; });
}

}  // namespace stand_in
