// The little of PTI's and Level Zero's interfaces that the collector uses. Members and functions
// have the vendor's names, by which tests/level_zero compares them with the real headers.
#pragma once

#include <cstddef>
#include <cstdint>

namespace gp::level_zero {

using Handle = void*;
using Result = uint32_t;  // 0 is success, in both libraries.

namespace pti {

constexpr Result kErrorNotImplemented = 2;
constexpr uint32_t kViewKernel = 1, kViewCopy = 8, kViewFill = 9, kViewPeerCopy = 10;
constexpr uint32_t kDomainAppended = 4, kPhaseEnter = 1, kListImmediate = 2;
constexpr uint32_t kOperationKernel = 1, kOperationMemory = 2;
constexpr uint32_t kMemoryUser = 0, kMemoryHost = 1, kMemoryDevice = 2, kMemoryShared = 3;

struct Version {
  uint32_t _major, _minor, _patch;
};

// Later versions append members to the records, so only PTI can step from one to the next.
struct Record {
  uint32_t _view_kind;
};

struct Kernel {
  Record _view_kind;
  Handle _queue_handle, _context_handle;
  const char *_name, *_source_file_name;
  uint64_t _source_line_number, _kernel_id;
  uint32_t _correlation_id, _thread_id;
  char _pci_address[16];
  uint8_t _device_uuid[16];
  uint64_t _append_timestamp, _start_timestamp, _end_timestamp, _submit_timestamp;
};

struct Copy {
  Record _view_kind;
  uint32_t _memcpy_type, _mem_src, _mem_dst;
  Handle _queue_handle, _context_handle;
  const char* _name;
  char _pci_address[16];
  uint8_t _device_uuid[16];
  uint64_t _mem_op_id;
  uint32_t _correlation_id, _thread_id;
  uint64_t _append_timestamp, _start_timestamp, _end_timestamp, _submit_timestamp, _bytes;
};

struct PeerCopy {
  Record _view_kind;
  uint32_t _memcpy_type, _mem_src, _mem_dst;
  Handle _queue_handle, _context_handle;
  const char* _name;
  char _src_pci_address[16], _dst_pci_address[16];
  uint8_t _src_uuid[16], _dst_uuid[16];
  uint64_t _mem_op_id;
  uint32_t _correlation_id, _thread_id;
  uint64_t _append_timestamp, _start_timestamp, _end_timestamp, _submit_timestamp, _bytes;
};

struct Fill {
  Record _view_kind;
  uint32_t _mem_type;
  Handle _queue_handle, _context_handle;
  const char* _name;
  char _pci_address[16];
  uint8_t _device_uuid[16];
  uint64_t _mem_op_id;
  uint32_t _correlation_id, _thread_id;
  uint64_t _append_timestamp, _start_timestamp, _end_timestamp, _submit_timestamp, _bytes;
};

struct Operation {
  uint32_t _operation_kind;
  uint64_t _operation_id;  // The _kernel_id or _mem_op_id of its records.
  uint64_t _kernel_handle;
  const char* _name;
};

struct Appended {
  uint32_t _domain, _cmd_list_properties;
  Handle _cmd_list_handle, _queue_handle, _device_handle;
  uint32_t _phase, _return_code, _correlation_id, _operation_count;
  Operation* _operation_details;
};

using LendBuffer = void(uint8_t** buffer, size_t* size);
using ReceiveBuffer = void(uint8_t* buffer, size_t size, size_t used);
using Callback = void(uint32_t domain, uint32_t api_group, uint32_t api, Handle context, void* data,
                      void* user, void** instance);

Version ptiVersion();
const char* ptiResultTypeToString(Result);
Result ptiViewGPULocalAvailable();
Result ptiViewSetCallbacks(LendBuffer*, ReceiveBuffer*);
Result ptiViewEnable(uint32_t view);
Result ptiViewDisable(uint32_t view);
Result ptiFlushAllViews();
Result ptiViewGetNextRecord(uint8_t* buffer, size_t used, Record** record);
uint64_t ptiViewGetTimestamp();
Result ptiCallbackSubscribe(Handle* subscriber, Callback*, void* user);
Result ptiCallbackEnableDomain(Handle subscriber, uint32_t domain, uint32_t enter, uint32_t exit);
Result ptiCallbackUnsubscribe(Handle subscriber);

}  // namespace pti

namespace ze {

constexpr Result kNotReady = 1;
constexpr uint32_t kInitGpuOnly = 1, kDeviceGpu = 1, kPrologue = 0, kEpilogue = 1;
constexpr uint32_t kTypeDeviceProperties = 3, kTypeTracerDescription = 1;

struct DeviceProperties {
  uint32_t stype;
  void* pNext;
  uint32_t type, vendorId, deviceId, flags, subdeviceId, coreClockRate;
  uint64_t maxMemAllocSize;
  uint32_t maxHardwareContexts, maxCommandQueuePriority, numThreadsPerEU, physicalEUSimdWidth;
  uint32_t numEUsPerSubslice, numSubslicesPerSlice, numSlices;
  uint64_t timerResolution;
  uint32_t timestampValidBits, kernelTimestampValidBits;
  uint8_t uuid[16];
  char name[256];
};

struct TracerDescription {
  uint32_t stype;
  const void* pNext;
  void* pUserData;
};

// `arguments` holds the address of each argument of the traced call.
using TracerCallback = void(Handle** arguments, Result, void* user, void** instance);
// The type of every zelTracer...RegisterCallback.
using RegisterCallback = Result(Handle tracer, uint32_t when, TracerCallback*);

Result zeInit(uint32_t flags);
Result zeDriverGet(uint32_t* count, Handle* drivers);
Result zeDeviceGet(Handle driver, uint32_t* count, Handle* devices);
Result zeDeviceGetSubDevices(Handle device, uint32_t* count, Handle* devices);
Result zeDeviceGetProperties(Handle device, DeviceProperties*);
Result zeCommandListHostSynchronize(Handle list, uint64_t timeout_ns);
Result zeCommandQueueSynchronize(Handle queue, uint64_t timeout_ns);
Result zelTracerCreate(const TracerDescription*, Handle* tracer);
Result zelTracerSetEnabled(Handle tracer, uint8_t enabled);

}  // namespace ze
}  // namespace gp::level_zero
