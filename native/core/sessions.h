// Session states, timers and overlap, for all back ends. Any thread may call any function.
#pragma once

#include <string>

#include "core/boundary.h"
#include "core/records.h"

namespace gp::sessions {

uint64_t create(const gp_options& options);
void start(uint64_t id);
void set_paused(uint64_t id, uint32_t modes, bool paused);
void cap(uint64_t id, uint64_t most_bytes, const std::string& full_note);
void flush(uint64_t id);
void poll(uint64_t id);
void stop(uint64_t id);
void destroy(uint64_t id);
void set_wait_check(gp_wait_check keeps_waiting);
gp_text refusal(uint64_t id);
int64_t progress(uint64_t id);
size_t take(uint64_t id, gp_table table, void* out, size_t capacity, size_t& left);
void harvest(uint64_t id);
void peek(uint64_t id, Peek& peek);

void set_backend(const std::string& name, const std::string& key, const std::string& value);

}  // namespace gp::sessions
