// The little of XPTI, the SYCL runtime's tracing framework, that the subscriber uses. Its headers
// come only with the runtime, and tests/sycl checks these declarations against them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <unordered_map>

namespace gp::xpti {

struct Event;
using Stream = uint8_t;
using Result = int32_t;
using Metadata = std::unordered_map<uint32_t, int32_t>;  // From a string's id to an object's.

// A trace point that begins something is even, and the next one ends it.
enum Point : uint16_t {
  kNodeCreate = 4,
  kTaskBegin = 10,
  kTaskEnd = 11,
  kBarrierBegin = 12,
  kBarrierEnd = 13,
  kWaitBegin = 22,
  kWaitEnd = 23,
  kFunctionBegin = 24,
  kFunctionEnd = 25,
  kFunctionWithArgsBegin = 28,
  kFunctionWithArgsEnd = 29,
};

enum ObjectType : uint8_t { kString = 1, kUnsigned = 3 };

struct Object {
  size_t size;
  const char* data;
  uint8_t type;
};

struct FunctionWithArgs {
  uint32_t function_id;
  const char* function_name;
  void* args_data;
  void* ret_data;
  void* user_data;
};

using Callback = void(uint16_t point, Event* parent, Event* event, uint64_t instance,
                      const void* data);

// What a subscriber exports.
using TraceInit = void(unsigned major, unsigned minor, const char* version, const char* stream);
using TraceFinish = void(const char* stream);

using RegisterStream = Stream(const char* name);
using RegisterCallback = Result(Stream stream, uint16_t point, Callback* callback);
using QueryMetadata = Metadata*(Event* event);
using LookupString = const char*(uint32_t id);
using LookupObject = Object(int32_t id);

}  // namespace gp::xpti
