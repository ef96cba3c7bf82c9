// The part of rocprofiler-sdk 1.x that the collector uses, under the SDK's own names. Its headers
// come only with ROCm, so tests/rocm compares each line here with them. A field named `unused...`
// stands for fields that are not read, and a struct marked "Cut" goes on beyond its last field.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gp::rocm {

// clang-format off
enum rocprofiler_status_t : uint32_t {
  ROCPROFILER_STATUS_SUCCESS = 0,
  ROCPROFILER_STATUS_ERROR = 1,
  ROCPROFILER_STATUS_ERROR_CONTEXT_NOT_FOUND = 2,
  ROCPROFILER_STATUS_ERROR_BUFFER_NOT_FOUND = 3,
  ROCPROFILER_STATUS_ERROR_AGENT_NOT_FOUND = 7,
  ROCPROFILER_STATUS_ERROR_COUNTER_NOT_FOUND = 8,
  ROCPROFILER_STATUS_ERROR_CONTEXT_CONFLICT = 12,
  ROCPROFILER_STATUS_ERROR_CONTEXT_ID_NOT_ZERO = 13,
  ROCPROFILER_STATUS_ERROR_SERVICE_ALREADY_CONFIGURED = 15,
  ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED = 16,
  ROCPROFILER_STATUS_ERROR_NOT_IMPLEMENTED = 17,
  ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_ABI = 18,
  ROCPROFILER_STATUS_ERROR_INVALID_ARGUMENT = 19,
  ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_KERNEL = 28,
  ROCPROFILER_STATUS_ERROR_NOT_AVAILABLE = 37,
  ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT = 38,
};
enum rocprofiler_agent_version_t : uint32_t { ROCPROFILER_AGENT_INFO_VERSION_0 = 1 };
enum rocprofiler_agent_type_t : uint32_t { ROCPROFILER_AGENT_TYPE_GPU = 2 };
enum rocprofiler_callback_phase_t : uint32_t {
  ROCPROFILER_CALLBACK_PHASE_ENTER = 1,
  ROCPROFILER_CALLBACK_PHASE_LOAD = 1,
  ROCPROFILER_CALLBACK_PHASE_EXIT = 2,
};
enum rocprofiler_callback_tracing_kind_t : uint32_t {
  ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API = 5,
  ROCPROFILER_CALLBACK_TRACING_MARKER_CORE_API = 7,
  ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT = 10,
  ROCPROFILER_CALLBACK_TRACING_KERNEL_DISPATCH = 12,
  ROCPROFILER_CALLBACK_TRACING_RUNTIME_INITIALIZATION = 17,
  ROCPROFILER_CALLBACK_TRACING_HIP_STREAM = 20,
};
enum rocprofiler_buffer_tracing_kind_t : uint32_t {
  ROCPROFILER_BUFFER_TRACING_MEMORY_COPY = 10,
  ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH = 11,
};
enum rocprofiler_external_correlation_id_request_kind_t : uint32_t {
  ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_MEMORY_COPY = 10,
  ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_KERNEL_DISPATCH = 11,
};
enum rocprofiler_buffer_category_t : uint32_t {
  ROCPROFILER_BUFFER_CATEGORY_TRACING = 1,
  ROCPROFILER_BUFFER_CATEGORY_PC_SAMPLING = 2,
};
enum rocprofiler_buffer_policy_t : uint32_t { ROCPROFILER_BUFFER_POLICY_LOSSLESS = 2 };
enum rocprofiler_code_object_operation_t : uint32_t {
  ROCPROFILER_CODE_OBJECT_LOAD = 1,
  ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER = 2,
};
enum rocprofiler_code_object_storage_type_t : uint32_t { ROCPROFILER_CODE_OBJECT_STORAGE_TYPE_MEMORY = 2 };
enum rocprofiler_runtime_initialization_operation_t : uint32_t {
  ROCPROFILER_RUNTIME_INITIALIZATION_HSA = 1,
  ROCPROFILER_RUNTIME_INITIALIZATION_HIP = 2,
};
enum rocprofiler_hip_stream_operation_t : uint32_t { ROCPROFILER_HIP_STREAM_SET = 3 };
enum rocprofiler_kernel_dispatch_operation_t : uint32_t { ROCPROFILER_KERNEL_DISPATCH_ENQUEUE = 1 };
enum rocprofiler_memory_copy_operation_t : uint32_t {
  ROCPROFILER_MEMORY_COPY_HOST_TO_HOST = 1,
  ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE = 2,
  ROCPROFILER_MEMORY_COPY_DEVICE_TO_HOST = 3,
  ROCPROFILER_MEMORY_COPY_DEVICE_TO_DEVICE = 4,
};
enum rocprofiler_marker_core_api_id_t : int32_t {
  ROCPROFILER_MARKER_CORE_API_ID_roctxMarkA = 0,
  ROCPROFILER_MARKER_CORE_API_ID_roctxRangePushA = 1,
  ROCPROFILER_MARKER_CORE_API_ID_roctxRangePop = 2,
  ROCPROFILER_MARKER_CORE_API_ID_roctxRangeStartA = 3,
  ROCPROFILER_MARKER_CORE_API_ID_roctxRangeStop = 4,
};
enum rocprofiler_counter_info_version_id_t : uint32_t { ROCPROFILER_COUNTER_INFO_VERSION_0 = 1 };
enum rocprofiler_pc_sampling_method_t : uint32_t {
  ROCPROFILER_PC_SAMPLING_METHOD_STOCHASTIC = 1,
  ROCPROFILER_PC_SAMPLING_METHOD_HOST_TRAP = 2,
};
enum rocprofiler_pc_sampling_unit_t : uint32_t {
  ROCPROFILER_PC_SAMPLING_UNIT_CYCLES = 2,
  ROCPROFILER_PC_SAMPLING_UNIT_TIME = 3,
};
enum rocprofiler_pc_sampling_configuration_flags_t : uint32_t { ROCPROFILER_PC_SAMPLING_CONFIGURATION_FLAGS_INTERVAL_POW2 = 1 };
enum rocprofiler_pc_sampling_record_kind_t : uint32_t {
  ROCPROFILER_PC_SAMPLING_RECORD_INVALID_SAMPLE = 1,
  ROCPROFILER_PC_SAMPLING_RECORD_HOST_TRAP_V0_SAMPLE = 2,
  ROCPROFILER_PC_SAMPLING_RECORD_STOCHASTIC_V0_SAMPLE = 3,
};
enum rocprofiler_pc_sampling_instruction_not_issued_reason_t : uint32_t {};

struct rocprofiler_context_id_t { uint64_t handle; };
struct rocprofiler_buffer_id_t { uint64_t handle; };
struct rocprofiler_agent_id_t { uint64_t handle; };
struct rocprofiler_counter_id_t { uint64_t handle; };
struct rocprofiler_counter_config_id_t { uint64_t handle; };
struct rocprofiler_queue_id_t { uint64_t handle; };
struct rocprofiler_stream_id_t { uint64_t handle; };
struct rocprofiler_user_data_t { uint64_t value; };
struct rocprofiler_dim3_t { uint32_t x; uint32_t y; uint32_t z; };
struct rocprofiler_correlation_id_t { uint64_t internal; rocprofiler_user_data_t external; uint64_t ancestor; };
struct rocprofiler_async_correlation_id_t { uint64_t internal; rocprofiler_user_data_t external; };
struct rocprofiler_record_header_t { uint32_t category; uint32_t kind; void* payload; };

struct rocprofiler_client_id_t { size_t size; const char* name; const uint32_t handle; };
using rocprofiler_client_finalize_t = void (*)(rocprofiler_client_id_t);
struct rocprofiler_tool_configure_result_t {
  size_t size;
  int (*initialize)(rocprofiler_client_finalize_t, void*);
  void (*finalize)(void*);
  void* tool_data;
};
using rocprofiler_configure_func_t = rocprofiler_tool_configure_result_t* (*)(uint32_t, const char*, uint32_t, rocprofiler_client_id_t*);

struct rocprofiler_agent_runtime_visiblity_t { uint32_t hsa : 1; uint32_t hip : 1; };
struct rocprofiler_agent_v0_t {  // Cut
  uint64_t size;
  rocprofiler_agent_id_t id;
  rocprofiler_agent_type_t type;
  uint32_t unused_counts[11];
  uint32_t wave_front_size;
  uint32_t num_xcc;
  uint32_t cu_count;
  uint32_t unused_topology[43];
  const char* name;
  const char* vendor_name;
  const char* product_name;
  const char* model_name;
  uint32_t node_id;
  int32_t logical_node_id;
  int32_t logical_node_type_id;
  rocprofiler_agent_runtime_visiblity_t runtime_visibility;
};

struct rocprofiler_callback_tracing_record_t {
  rocprofiler_context_id_t context_id;
  uint64_t thread_id;
  rocprofiler_correlation_id_t correlation_id;
  rocprofiler_callback_tracing_kind_t kind;
  int32_t operation;
  rocprofiler_callback_phase_t phase;
  void* payload;
};
struct rocprofiler_callback_tracing_hip_api_data_t {  // Cut
  uint64_t size;
  void* first_argument;
};
struct rocprofiler_callback_tracing_marker_api_data_t {
  uint64_t size;
  union { const char* message; uint64_t stopped_range; };
  uint64_t unused_argument;
  uint64_t started_range;
};
struct rocprofiler_callback_tracing_hip_stream_data_t {  // Cut
  uint64_t size;
  rocprofiler_stream_id_t stream_id;
};
struct rocprofiler_callback_tracing_code_object_load_data_t {
  uint64_t size;
  uint64_t code_object_id;
  rocprofiler_agent_id_t agent_id;
  uint64_t unused_hsa_agent;
  const char* uri;
  uint64_t load_base;
  uint64_t load_size;
  int64_t load_delta;
  rocprofiler_code_object_storage_type_t storage_type;
  uint64_t memory_base;
  uint64_t memory_size;
};
struct rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t {  // Cut
  uint64_t size;
  uint64_t kernel_id;
  uint64_t code_object_id;
  const char* kernel_name;
  uint32_t unused_sizes[7];
  uint32_t arch_vgpr_count;
  uint32_t accum_vgpr_count;
};

struct rocprofiler_kernel_dispatch_info_t {
  uint64_t size;
  rocprofiler_agent_id_t agent_id;
  rocprofiler_queue_id_t queue_id;
  uint64_t kernel_id;
  uint64_t dispatch_id;
  uint32_t private_segment_size;
  uint32_t group_segment_size;
  rocprofiler_dim3_t workgroup_size;
  rocprofiler_dim3_t grid_size;
  uint8_t unused_padding[56];
};
struct rocprofiler_callback_tracing_kernel_dispatch_data_t {
  uint64_t size;
  uint64_t start_timestamp;
  uint64_t end_timestamp;
  rocprofiler_kernel_dispatch_info_t dispatch_info;
};
struct rocprofiler_buffer_tracing_kernel_dispatch_record_t {
  uint64_t size;
  rocprofiler_buffer_tracing_kind_t kind;
  rocprofiler_kernel_dispatch_operation_t operation;
  rocprofiler_async_correlation_id_t correlation_id;
  uint64_t thread_id;
  uint64_t start_timestamp;
  uint64_t end_timestamp;
  rocprofiler_kernel_dispatch_info_t dispatch_info;
};
struct rocprofiler_buffer_tracing_memory_copy_record_t {  // Cut
  uint64_t size;
  rocprofiler_buffer_tracing_kind_t kind;
  rocprofiler_memory_copy_operation_t operation;
  rocprofiler_async_correlation_id_t correlation_id;
  uint64_t thread_id;
  uint64_t start_timestamp;
  uint64_t end_timestamp;
  rocprofiler_agent_id_t dst_agent_id;
  rocprofiler_agent_id_t src_agent_id;
  uint64_t bytes;
};

struct rocprofiler_counter_info_v0_t {
  rocprofiler_counter_id_t id;
  const char* name;
  const char* description;
  const char* block;
  const char* expression;
  uint8_t is_constant : 1;
};
struct rocprofiler_counter_record_t {
  uint64_t id;
  double counter_value;
  uint64_t unused_origin[3];
};
struct rocprofiler_dispatch_counting_service_data_t {
  uint64_t size;
  rocprofiler_async_correlation_id_t correlation_id;
  uint64_t start_timestamp;
  uint64_t end_timestamp;
  rocprofiler_kernel_dispatch_info_t dispatch_info;
};

struct rocprofiler_pc_sampling_configuration_t {
  uint64_t size;
  rocprofiler_pc_sampling_method_t method;
  rocprofiler_pc_sampling_unit_t unit;
  size_t min_interval;
  size_t max_interval;
  uint64_t flags;
};
struct rocprofiler_pc_t { uint64_t code_object_id; uint64_t code_object_offset; };
struct rocprofiler_pc_sampling_snapshot_v0_t { uint32_t reason_not_issued : 4; };
struct rocprofiler_pc_sampling_record_host_trap_v0_t {  // Cut
  uint64_t size;
  uint64_t unused_place;
  rocprofiler_pc_t pc;
  uint64_t exec_mask;
  uint64_t timestamp;
  uint64_t dispatch_id;
};
struct rocprofiler_pc_sampling_record_stochastic_v0_t {  // Cut
  uint64_t size;
  uint8_t unused_flags[2];
  uint8_t wave_issued : 1;
  uint64_t unused_place;
  rocprofiler_pc_t pc;
  uint64_t unused_wave[3];
  uint64_t timestamp;
  uint64_t dispatch_id;
  rocprofiler_async_correlation_id_t correlation_id;
  rocprofiler_pc_sampling_snapshot_v0_t snapshot;
};

// This one is rocprofiler-register's, through which each runtime announces itself.
struct rocprofiler_register_registration_info_t {  // Cut
  size_t size;
  const char* common_name;
};
enum rocprofiler_register_error_code_t : uint32_t {};
rocprofiler_register_error_code_t rocprofiler_register_iterate_registration_info(int (*)(rocprofiler_register_registration_info_t*, void*), void*);

using rocprofiler_callback_tracing_cb_t = void (*)(rocprofiler_callback_tracing_record_t, rocprofiler_user_data_t*, void*);
using rocprofiler_buffer_tracing_cb_t = void (*)(rocprofiler_context_id_t, rocprofiler_buffer_id_t, rocprofiler_record_header_t**, size_t, void*, uint64_t);
using rocprofiler_external_correlation_id_request_cb_t = int (*)(uint64_t, rocprofiler_context_id_t, rocprofiler_external_correlation_id_request_kind_t, int32_t, uint64_t, rocprofiler_user_data_t*, void*);
using rocprofiler_dispatch_counting_service_cb_t = void (*)(rocprofiler_dispatch_counting_service_data_t, rocprofiler_counter_config_id_t*, rocprofiler_user_data_t*, void*);
using rocprofiler_dispatch_counting_record_cb_t = void (*)(rocprofiler_dispatch_counting_service_data_t, rocprofiler_counter_record_t*, size_t, rocprofiler_user_data_t, void*);

rocprofiler_status_t rocprofiler_get_version(uint32_t*, uint32_t*, uint32_t*);
rocprofiler_status_t rocprofiler_get_timestamp(uint64_t*);
const char* rocprofiler_get_status_string(rocprofiler_status_t);
rocprofiler_status_t rocprofiler_is_initialized(int*);
rocprofiler_status_t rocprofiler_force_configure(rocprofiler_configure_func_t);
rocprofiler_status_t rocprofiler_query_available_agents(rocprofiler_agent_version_t, rocprofiler_status_t (*)(rocprofiler_agent_version_t, const void**, size_t, void*), size_t, void*);
rocprofiler_status_t rocprofiler_create_context(rocprofiler_context_id_t*);
rocprofiler_status_t rocprofiler_start_context(rocprofiler_context_id_t);
rocprofiler_status_t rocprofiler_stop_context(rocprofiler_context_id_t);
rocprofiler_status_t rocprofiler_create_buffer(rocprofiler_context_id_t, size_t, size_t, rocprofiler_buffer_policy_t, rocprofiler_buffer_tracing_cb_t, void*, rocprofiler_buffer_id_t*);
rocprofiler_status_t rocprofiler_flush_buffer(rocprofiler_buffer_id_t);
rocprofiler_status_t rocprofiler_configure_callback_tracing_service(rocprofiler_context_id_t, rocprofiler_callback_tracing_kind_t, const int32_t*, size_t, rocprofiler_callback_tracing_cb_t, void*);
rocprofiler_status_t rocprofiler_configure_buffer_tracing_service(rocprofiler_context_id_t, rocprofiler_buffer_tracing_kind_t, const int32_t*, size_t, rocprofiler_buffer_id_t);
rocprofiler_status_t rocprofiler_configure_external_correlation_id_request_service(rocprofiler_context_id_t, const rocprofiler_external_correlation_id_request_kind_t*, size_t, rocprofiler_external_correlation_id_request_cb_t, void*);
rocprofiler_status_t rocprofiler_iterate_callback_tracing_kind_operations(rocprofiler_callback_tracing_kind_t, int (*)(rocprofiler_callback_tracing_kind_t, int32_t, void*), void*);
rocprofiler_status_t rocprofiler_query_callback_tracing_kind_operation_name(rocprofiler_callback_tracing_kind_t, int32_t, const char**, uint64_t*);
rocprofiler_status_t rocprofiler_iterate_agent_supported_counters(rocprofiler_agent_id_t, rocprofiler_status_t (*)(rocprofiler_agent_id_t, rocprofiler_counter_id_t*, size_t, void*), void*);
rocprofiler_status_t rocprofiler_query_counter_info(rocprofiler_counter_id_t, rocprofiler_counter_info_version_id_t, void*);
rocprofiler_status_t rocprofiler_query_record_counter_id(uint64_t, rocprofiler_counter_id_t*);
rocprofiler_status_t rocprofiler_create_counter_config(rocprofiler_agent_id_t, rocprofiler_counter_id_t*, size_t, rocprofiler_counter_config_id_t*);
rocprofiler_status_t rocprofiler_destroy_counter_config(rocprofiler_counter_config_id_t);
rocprofiler_status_t rocprofiler_configure_callback_dispatch_counting_service(rocprofiler_context_id_t, rocprofiler_dispatch_counting_service_cb_t, void*, rocprofiler_dispatch_counting_record_cb_t, void*);
rocprofiler_status_t rocprofiler_query_pc_sampling_agent_configurations(rocprofiler_agent_id_t, rocprofiler_status_t (*)(const rocprofiler_pc_sampling_configuration_t*, size_t, void*), void*);
rocprofiler_status_t rocprofiler_configure_pc_sampling_service(rocprofiler_context_id_t, rocprofiler_agent_id_t, rocprofiler_pc_sampling_method_t, rocprofiler_pc_sampling_unit_t, uint64_t, rocprofiler_buffer_id_t, int);
const char* rocprofiler_get_pc_sampling_instruction_not_issued_reason_name(rocprofiler_pc_sampling_instruction_not_issued_reason_t);
// clang-format on

}  // namespace gp::rocm
