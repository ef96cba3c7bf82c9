// What one session wants of the back ends, and the windows in which it has collected.
// The registry's lock, in sessions.cpp, guards all of it but the inbox.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>

#include "core/backend.h"
#include "core/records.h"

namespace gp::sessions {

enum class State { kCreated, kRunning, kStopping, kStopped };
inline constexpr int64_t kNever = INT64_MAX;
// These go on through a stop until the queued work is done, as they watch it run.
inline constexpr uint32_t kSampledModes = GP_MODE_METRICS | GP_MODE_PC;

struct Session {
  explicit Session(const gp_options& given);  // Throws if they are wrong.

  uint32_t wanted_modes(int64_t time) const;
  bool samples_host(int64_t time) const;
  bool follows_memory(int64_t time) const;
  uint32_t modes_on(const std::string& backend) const;
  void share_samples(const Session& other, const std::string& backend);
  void add_to(Demand& demand, const std::string& backend, int64_t time) const;

  // Whether its records have outgrown this many times its cap, if it has one.
  bool is_over(double caps) const;

  uint32_t open_modes() const;
  void open_windows(uint32_t modes, int64_t time);
  void close_windows(uint32_t modes, int64_t time);
  void split_windows(uint32_t modes, int64_t time);

  State state = State::kCreated;
  std::set<std::string> backend_names, calls;
  gp_options options;
  std::string full_note;
  uint64_t bytes_before_cap = 0;
  uint32_t paused = 0;
  int64_t opens_ns = 0, closes_ns = kNever;
  std::map<std::string, Backend*> backends;
  gp_text refusal = 0;
  std::map<uint32_t, int64_t> collecting_since;  // By mode.
  int flushes = 0;
  bool outlived = false;  // It has stopped, and the last of its flushes is to free the back ends.
  std::map<std::string, std::shared_ptr<CounterPlan>> counter_plans;  // By back end.
  std::map<std::string, int64_t> pc_intervals;                        // Likewise.
  Inbox inbox;
};

}  // namespace gp::sessions
