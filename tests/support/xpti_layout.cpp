// Compiles only if the collector's declarations agree with the runtime's headers.
#include <limits>
#include <type_traits>

#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_ext.h>
#include <xpti/xpti_trace_framework.h>

// A C function cannot be declared again with another signature.
#include "opencl/driver.h"
#include "sycl/xpti.h"

namespace ours = gp::xpti;

// Each of the framework's types, as the collector declares it.
template <class Theirs>
struct Ours {
  using Type = Theirs;
};
template <class Theirs>
using Our = typename Ours<Theirs>::Type;
template <class Result, class... Args>
struct Ours<Result(Args...)> {
  using Type = Our<Result>(Our<Args>...);
};
template <class Theirs>
struct Ours<Theirs*> {
  using Type = Our<Theirs>*;
};
template <>
struct Ours<xpti::trace_event_data_t> {
  using Type = ours::Event;
};
template <>
struct Ours<xpti::object_data_t> {
  using Type = ours::Object;
};
template <>
struct Ours<xpti::result_t> {
  using Type = std::underlying_type_t<xpti::result_t>;
};

#define SAME_FUNCTION(theirs, own) static_assert(std::is_same_v<Our<decltype(theirs)>, own>)
SAME_FUNCTION(xptiRegisterStream, ours::RegisterStream);
SAME_FUNCTION(xptiRegisterCallback, ours::RegisterCallback);
SAME_FUNCTION(xptiUnregisterCallback, ours::RegisterCallback);
SAME_FUNCTION(xptiQueryMetadata, ours::QueryMetadata);
SAME_FUNCTION(xptiLookupString, ours::LookupString);
SAME_FUNCTION(xptiLookupObject, ours::LookupObject);
SAME_FUNCTION(xptiTraceInit, ours::TraceInit);
SAME_FUNCTION(xptiTraceFinish, ours::TraceFinish);

#define SAME_FIELD(theirs, own, field)                             \
  static_assert(sizeof(theirs) == sizeof(own) &&                   \
                offsetof(theirs, field) == offsetof(own, field) && \
                std::is_same_v<decltype(theirs::field), decltype(own::field)>)
SAME_FIELD(xpti::object_data_t, ours::Object, size);
SAME_FIELD(xpti::object_data_t, ours::Object, data);
SAME_FIELD(xpti::object_data_t, ours::Object, type);
SAME_FIELD(xpti::function_with_args_t, ours::FunctionWithArgs, function_name);

static_assert(ours::kNodeCreate == xpti::trace_node_create);
static_assert(ours::kTaskBegin == xpti::trace_task_begin);
static_assert(ours::kTaskEnd == xpti::trace_task_end);
static_assert(ours::kBarrierBegin == xpti::trace_barrier_begin);
static_assert(ours::kBarrierEnd == xpti::trace_barrier_end);
static_assert(ours::kWaitBegin == xpti::trace_wait_begin);
static_assert(ours::kWaitEnd == xpti::trace_wait_end);
static_assert(ours::kFunctionBegin == xpti::trace_function_begin);
static_assert(ours::kFunctionEnd == xpti::trace_function_end);
static_assert(ours::kFunctionWithArgsBegin == xpti::trace_function_with_args_begin);
static_assert(ours::kFunctionWithArgsEnd == xpti::trace_function_with_args_end);
static_assert(ours::kString == int(xpti::metadata_type_t::string));
static_assert(ours::kUnsigned == int(xpti::metadata_type_t::unsigned_integer));
