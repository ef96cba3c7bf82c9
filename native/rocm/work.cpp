#include "rocm/work.h"

#include <algorithm>

#include "core/lifetimes.h"
#include "core/records.h"
#include "core/text.h"
#include "rocm/calls.h"
#include "rocm/code_objects.h"
#include "rocm/devices.h"

namespace gp::rocm::work {
namespace {

// What only the launching thread knows. The SDK carries it to the record for us.
struct Origin {
  uint64_t wanted : 1, serialised : 1, batch : 8, stream : 24, graph : 30;
};
static_assert(sizeof(Origin) == sizeof(rocprofiler_user_data_t));

struct State {
  Buffer buffer;
  std::atomic<bool> serialised{false};
};

int on_enqueue(uint64_t, rocprofiler_context_id_t,
               rocprofiler_external_correlation_id_request_kind_t, int32_t, uint64_t,
               rocprofiler_user_data_t* carried, void*) {
  Origin origin{};
  guarded([&] {
    calls::Call* call = calls::current();
    if (call ? !call->recorded : !calls::recording()) return;
    origin.stream = calls::current_stream();
    origin.serialised = per_process<State>().serialised;
    origin.graph = call ? call->graph : 0;
    if (call && calls::launches_kernels(call->kind)) {
      backlog::expect(origin.batch = call->batch);
    } else {
      origin.batch = backlog::expect();
    }
    origin.wanted = true;
    if (call) call->record.role |= GP_LAUNCHES | GP_OWES_WORK;
  });
  std::memcpy(carried, &origin, sizeof origin);
  return 0;
}

class Decoder {
 public:
  template <class Record>
  void decode(const void* payload) {
    const auto& record = *static_cast<const Record*>(payload);
    std::memcpy(&origin_, &record.correlation_id.external, sizeof origin_);
    if (!origin_.wanted) return;
    if (record.start_timestamp != 0 && record.end_timestamp >= record.start_timestamp) {
      guarded([&] { add(record); });
    } else if (origin_.graph) {
      // A graph has one call for many records, so its call cannot show that some are lost.
      note("Some work in HIP graphs has no times.", 1);
    }
    backlog::settle(origin_.batch);
  }

 private:
  void add(const rocprofiler_buffer_tracing_kernel_dispatch_record_t& record) {
    using code_objects::Purpose;
    gp_kernel kernel = code_objects::describe(record.dispatch_info);
    // Copies use no queue, and keep 0 to themselves.
    if (!calls::knows_streams()) origin_.stream = record.dispatch_info.queue_id.handle + 1;
    Purpose purpose = code_objects::purpose_of(kernel.name);
    if (purpose == Purpose::kCopy || purpose == Purpose::kFill) {
      gp_transfer transfer{};
      transfer.name = intern(purpose == Purpose::kCopy ? "Memcpy (by kernel)" : "Memset");
      transfer.bytes = GP_UNKNOWN;
      transfer.device = kernel.device;
      return finish(transfer, record);
    }
    kernel.graph = origin_.graph;
    kernel.replayed = origin_.serialised;
    finish(kernel, record);
  }

  void add(const rocprofiler_buffer_tracing_memory_copy_record_t& record) {
    // In the order of rocprofiler_memory_copy_operation_t.
    constexpr const char* kNames[] = {"Memcpy", "Memcpy HtoH", "Memcpy HtoD", "Memcpy DtoH",
                                      "Memcpy DtoD"};
    int16_t from = gpu_index(record.src_agent_id), to = gpu_index(record.dst_agent_id);
    bool peers = from >= 0 && to >= 0 && from != to;
    gp_transfer transfer{};
    transfer.name =
        intern(peers ? "Memcpy PtoP"
                     : kNames[record.operation < std::size(kNames) ? record.operation + 0 : 0]);
    transfer.bytes = static_cast<int64_t>(record.bytes);
    transfer.device = from >= 0 ? from : std::max<int16_t>(to, 0);
    finish(transfer, record);
  }

  template <class Work, class Record>
  void finish(Work& work, const Record& record) {
    work.start_ns = static_cast<int64_t>(record.start_timestamp) + clock_offset_;
    work.end_ns = static_cast<int64_t>(record.end_timestamp) + clock_offset_;
    work.correlation = base_ + static_cast<int64_t>(record.correlation_id.internal);
    work.stream = origin_.stream;
    emit(work);
  }

  const int64_t base_ = correlation_base("rocm"), clock_offset_ = clock_offset();
  Origin origin_{};
};

void receive(const std::vector<rocprofiler_record_header_t*>& headers, int64_t dropped) {
  Decoder decoder;
  for (const auto* header : headers) {
    if (!header || header->category != ROCPROFILER_BUFFER_CATEGORY_TRACING) continue;
    if (header->kind == ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH) {
      decoder.decode<rocprofiler_buffer_tracing_kernel_dispatch_record_t>(header->payload);
    } else if (header->kind == ROCPROFILER_BUFFER_TRACING_MEMORY_COPY) {
      decoder.decode<rocprofiler_buffer_tracing_memory_copy_record_t>(header->payload);
    }
  }
  if (dropped == 0) return;
  note("rocprofiler-sdk lost records for want of buffer space.", dropped);
  backlog::write_off(dropped);
}

}  // namespace

void configure(Context& context) {
  Buffer& buffer = per_process<State>().buffer;
  buffer.create(context, receive);
  for (auto kind :
       {ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH, ROCPROFILER_BUFFER_TRACING_MEMORY_COPY}) {
    GP_ROCM(rocprofiler_configure_buffer_tracing_service, context.id(), kind, nullptr, 0,
            buffer.id());
  }
  const rocprofiler_external_correlation_id_request_kind_t kinds[] = {
      ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_KERNEL_DISPATCH,
      ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_MEMORY_COPY};
  GP_ROCM(rocprofiler_configure_external_correlation_id_request_service, context.id(), kinds,
          std::size(kinds), on_enqueue, nullptr);
}

void set_serialised(bool serialised) { per_process<State>().serialised = serialised; }
void flush() { per_process<State>().buffer.flush(); }

}  // namespace gp::rocm::work
