#include "sycl/framework.h"

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>

#include "core/library.h"
#include "core/lifetimes.h"
#include "core/text.h"
#include "sycl/calls.h"

namespace gp::sycl {
namespace {

using namespace xpti;

struct Functions {
  Library library{loaded_libraries("libxptifw").at(0)};
  RegisterStream* stream = library.require<RegisterStream>("xptiRegisterStream");
  RegisterCallback* subscribe = library.require<RegisterCallback>("xptiRegisterCallback");
  RegisterCallback* unsubscribe = library.require<RegisterCallback>("xptiUnregisterCallback");
  QueryMetadata* metadata = library.require<QueryMetadata>("xptiQueryMetadata");
  LookupString* string = library.require<LookupString>("xptiLookupString");
  LookupObject* object = library.require<LookupObject>("xptiLookupObject");
};

const Functions& functions() {
  static const auto* found = new Functions;
  return *found;
}

struct Subscription {
  Callback* callback;
  std::vector<Point> points;
};

const Subscription* subscription_for(std::string_view stream) {
  static const auto* wanted = [] {
    Subscription runtime{
        on_runtime_event,
        {kNodeCreate, kTaskBegin, kTaskEnd, kBarrierBegin, kBarrierEnd, kWaitBegin, kWaitEnd}};
    return new std::map<std::string_view, Subscription>{
        {"sycl", runtime},
        {"ur.call", {on_call<GP_LAYER_UR>, {kFunctionWithArgsBegin, kFunctionWithArgsEnd}}},
        {"sycl.experimental.level_zero.call",
         {on_call<GP_LAYER_LEVEL_ZERO>, {kFunctionBegin, kFunctionEnd}}},
        {"sycl.experimental.cuda.call", {on_call<GP_LAYER_CUDA>, {kFunctionBegin, kFunctionEnd}}},
    };
  }();
  auto found = wanted->find(stream);
  return found == wanted->end() ? nullptr : &found->second;
}

// Unregistering a callback silences its trace point for every subscriber.
bool has_other_subscribers() {
  const char* subscribers = std::getenv("XPTI_SUBSCRIBERS");
  return subscribers && contains(subscribers, ",");
}

struct Streams {
  std::mutex mutex;
  std::map<std::string, Stream> ids;
  bool listening = false, shared = false;

  void apply(const std::string& name) const {
    if (!listening && shared) return;
    const Subscription& wanted = *subscription_for(name);
    auto* change = listening ? functions().subscribe : functions().unsubscribe;
    for (Point point : wanted.points) change(ids.at(name), point, wanted.callback);
  }
};

}  // namespace

void add_stream(std::string_view name) {
  if (!subscription_for(name)) return;
  std::string key(name);
  Stream id = functions().stream(key.c_str());
  auto& streams = per_process<Streams>();
  Lock lock(streams.mutex);
  streams.ids[key] = id;
  streams.shared |= has_other_subscribers();
  if (streams.listening) streams.apply(key);
}

void end_streams() {
  auto& streams = per_process<Streams>();
  Lock lock(streams.mutex);
  streams.ids.clear();
}

std::vector<std::string> stream_names() {
  auto& streams = per_process<Streams>();
  Lock lock(streams.mutex);
  std::vector<std::string> names;
  for (const auto& entry : streams.ids) names.push_back(entry.first);
  return names;
}

void listen(bool on) {
  auto& streams = per_process<Streams>();
  Lock lock(streams.mutex);
  if (std::exchange(streams.listening, on) == on) return;
  for (const auto& entry : streams.ids) streams.apply(entry.first);
}

std::string metadata([[maybe_unused]] Event* event, [[maybe_unused]] std::string_view key) {
  // The map is laid out by the runtime's C++ library, which is GNU's.
#ifdef __GLIBCXX__
  const Metadata* items = event ? functions().metadata(event) : nullptr;
  if (!items) return "";
  for (auto [name, value] : *items) {
    if (const char* text = functions().string(name); !text || text != key) continue;
    Object object = functions().object(value);
    if (object.type == kString) return {object.data, strnlen(object.data, object.size)};
    if (uint64_t number; object.type == kUnsigned && object.size == sizeof number) {
      std::memcpy(&number, object.data, sizeof number);
      char text[20];
      std::snprintf(text, sizeof text, "0x%" PRIx64, number);
      return text;
    }
  }
#endif
  return "";
}

}  // namespace gp::sycl
