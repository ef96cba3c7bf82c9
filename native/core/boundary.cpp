// The C functions. Each turns exceptions into a status and a message.
#include "core/boundary.h"

#include "core/allocations.h"
#include "core/backend.h"
#include "core/json.h"
#include "core/library.h"
#include "core/lifetimes.h"
#include "core/ranges.h"
#include "core/sessions.h"
#include "core/text.h"
#include "nvtx/xla_domain.h"
#include "python/call_tree.h"
#include "python/lives.h"
#include "python/sites.h"
#include "python/watches.h"
#include "torch/allocators.h"
#include "torch/observer.h"

using namespace gp;

namespace {

thread_local std::string last_error, last_answer;

template <class Action>
int checked(Action action) noexcept {
  try {
    action();
    return GP_OK;
  } catch (const std::exception& error) {
    last_error = error.what();
    return GP_FAILED;
  }
}

template <class T>
T* given(T* pointer) {
  if (!pointer) throw std::runtime_error("A required argument is NULL.");
  return pointer;
}

}  // namespace

const char* gp_last_error() { return last_error.c_str(); }
const char* gp_text_value(gp_text text) { return text_value(text); }

const char* gp_backend_name(size_t position) {
  return position < backends().size() ? backends()[position].name : nullptr;
}

int gp_backend_set(const char* backend, const char* key, const char* value) {
  return checked([&] { sessions::set_backend(given(backend), given(key), given(value)); });
}

int gp_backend_ask(const char* backend, const char* question, const char** answer) {
  return checked([&] {
    last_answer = find_backend(given(backend)).get().ask(given(question));
    *given(answer) = last_answer.c_str();
  });
}

int gp_loaded_libraries(const char* prefix, const char** answer) {
  return checked([&] {
    last_answer = json::strings(loaded_libraries(given(prefix)));
    *given(answer) = last_answer.c_str();
  });
}

int gp_session_create(const gp_options* options, uint64_t* session) {
  return checked([&] { *given(session) = sessions::create(*given(options)); });
}

int gp_session_start(uint64_t session) {
  return checked([&] { sessions::start(session); });
}

int gp_session_pause(uint64_t session, uint32_t modes) {
  return checked([&] { sessions::set_paused(session, modes, true); });
}

int gp_session_resume(uint64_t session, uint32_t modes) {
  return checked([&] { sessions::set_paused(session, modes, false); });
}

int gp_session_cap(uint64_t session, uint64_t most_bytes, const char* full_note) {
  return checked([&] { sessions::cap(session, most_bytes, given(full_note)); });
}

int gp_session_flush(uint64_t session) {
  return checked([&] { sessions::flush(session); });
}

int gp_session_poll(uint64_t session) {
  return checked([&] { sessions::poll(session); });
}

int gp_session_stop(uint64_t session) {
  return checked([&] { sessions::stop(session); });
}

int gp_session_destroy(uint64_t session) {
  return checked([&] { sessions::destroy(session); });
}

void gp_set_wait_check(gp_wait_check keeps_waiting) { sessions::set_wait_check(keeps_waiting); }

int gp_session_refusal(uint64_t session, gp_text* note) {
  return checked([&] { *given(note) = sessions::refusal(session); });
}

int gp_session_progress(uint64_t session, int64_t* launches) {
  return checked([&] { *given(launches) = sessions::progress(session); });
}

int gp_session_take(uint64_t session, int table, void* records, size_t capacity, size_t* taken,
                    size_t* left) {
  return checked([&] {
    if (table < 0 || table >= GP_TABLES) throw std::runtime_error("There is no such table.");
    if (capacity > 0) given(records);
    *given(taken) = sessions::take(session, gp_table(table), records, capacity, *given(left));
  });
}

int gp_session_harvest(uint64_t session) {
  return checked([&] { sessions::harvest(session); });
}

int gp_session_peek(uint64_t session, int table, int64_t* since_ns, int64_t until_ns, void* records,
                    size_t capacity, size_t* copied) {
  return checked([&] {
    if (table < 0 || table >= GP_TABLES) throw std::runtime_error("There is no such table.");
    Peek peek{gp_table(table), *given(since_ns), until_ns, static_cast<std::byte*>(given(records)),
              capacity};
    sessions::peek(session, peek);
    *since_ns = peek.since_ns;
    *given(copied) = capacity - peek.room;
  });
}

void gp_own_thread(void) { guarded(declare_own_thread); }

uint64_t gp_range_open(const char* name) { return ranges::open(name ? name : ""); }
void gp_range_close(uint64_t range) { ranges::close(range); }
void gp_range_suspend(uint64_t range, int is_suspended) { ranges::suspend(range, is_suspended); }

void gp_allocation_report(int change, int allocator, int device, int64_t address, int64_t bytes,
                          int64_t used, int64_t reserved) {
  const allocations::Block block{
      gp_allocator(allocator & 3), device, address, bytes, used, reserved};
  change == GP_FREED ? allocations::freed(block)
                     : allocations::allocated(block, allocations::site());
}

size_t gp_frames_copy(gp_frame* frames, size_t capacity) {
  return call_tree::copy(frames, frames ? capacity : 0);
}

int gp_lines_watch(const char* file, void* first_root, void* second_root, void* coroutine,
                   uint64_t* watch) {
  return checked([&] {
    *given(watch) = per_process<Watches>().add(given(file), {first_root, second_root}, coroutine);
  });
}

int gp_lines_await(void* root, void* coroutine) {
  return checked([&] { per_process<Watches>().await(given(root), coroutine); });
}

int gp_lines_unwatch(uint64_t watch) {
  return checked([&] { per_process<Watches>().remove(watch); });
}

gp_stack gp_stack_here() { return sites::current(); }

void gp_modules_watch(void* code) {
  if (Watches::can_read()) lives::watch_modules(code);
}

uint32_t gp_module_serial(void* module) { return lives::serial_of(module); }

int gp_xla_offer_domain([[maybe_unused]] int offered) {
  return checked([&] {
#ifdef GP_WITH_NVTX
    xla_domain::offer(offered);
#endif
  });
}

int gp_torch_probe(const char* library, void (*send)()) {
  return checked([&] { torch::probe(given(library), given(send)); });
}

int gp_torch_observe(int links, int records) {
  return checked([&] { torch::observe(links || records, records); });
}

int gp_torch_allocations(int on, int on_host) {
  return checked([&] { torch::listen_to_allocators(on, on_host); });
}
