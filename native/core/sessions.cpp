#include "core/sessions.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <map>
#include <thread>

#include "core/allocations.h"
#include "core/backend.h"
#include "core/blocks.h"
#include "core/host.h"
#include "core/lifetimes.h"
#include "core/ranges.h"
#include "core/records.h"
#include "core/session.h"
#include "core/text.h"
#include "python/sampler.h"
#include "python/watches.h"

namespace gp::sessions {
namespace {

constexpr int64_t kRoundNs = 20'000'000, kAskEveryNs = 100'000'000;

using Guard = std::unique_lock<std::mutex>;
using Handle = std::shared_ptr<Session>;

// A forked child counts on from here, so its ids are never its parent's.
std::atomic<uint64_t> last_id{0};
std::atomic<gp_wait_check> wait_check{nullptr};
std::atomic<bool> exiting{false};

struct Registry {
  std::mutex mutex;
  std::condition_variable changed;
  std::map<uint64_t, Handle> sessions;
  std::map<Backend*, std::set<Session*>> users;

  Handle find(uint64_t id) const {
    auto found = sessions.find(id);
    if (found != sessions.end()) return found->second;
    throw std::runtime_error("Session " + std::to_string(id) +
                             " is closed or unknown. Make a new session.");
  }

  Handle find_running(uint64_t id) const {
    Handle session = find(id);
    if (session->state == State::kRunning) return session;
    throw std::runtime_error(session->state == State::kCreated
                                 ? "The session has not started. Call start() first."
                                 : "The session has stopped. Make a new session.");
  }

  void serve(const std::string& name, Backend& backend, int64_t time) {
    Demand demand;
    for (const Session* user : users[&backend]) user->add_to(demand, name, time);
    guarded([&] { backend.serve(demand); });
  }

  // Brings the back ends and the session's windows in line with what is now wanted. A window
  // opens only after the back ends collect, and closes before they stop, so it has no holes.
  void update(Session& session) {
    int64_t time = now();
    uint32_t wanted = session.wanted_modes(time);
    session.close_windows(~wanted, time);
    for (const auto& entry : session.backends) serve(entry.first, *entry.second, time);
    ranges::set_recording(std::any_of(sessions.begin(), sessions.end(), [&](const auto& entry) {
      return entry.second->wanted_modes(time) & GP_MODE_TRACE;
    }));
    guarded([&] { host_sampler::serve(host_interval_ns(time)); });
    allocations::serve(wanted_allocations(time));
    session.open_windows(wanted, now());
  }

  allocations::Wanted wanted_allocations(int64_t time) const {
    auto wanted = allocations::Wanted::kNone;
    for (const auto& entry : sessions) {
      if (!entry.second->follows_memory(time)) continue;
      if (entry.second->wanted_modes(time) & GP_MODE_TRACE) return allocations::Wanted::kAll;
      wanted = allocations::Wanted::kEnds;
    }
    return wanted;
  }

  // The shortest that any collecting session wants, or 0.
  int64_t host_interval_ns(int64_t time) const {
    int64_t shortest = 0;
    for (const auto& entry : sessions) {
      int64_t own = entry.second->options.host_interval_ns;
      if (!own || !entry.second->samples_host(time)) continue;
      shortest = shortest ? std::min(shortest, own) : own;
    }
    return shortest;
  }

  void join_backends(Session& session) {
    for (const auto& name : session.backend_names) {
      Backend* backend = &find_backend(name).get();
      for (const Session* user : users[backend]) {
        session.share_samples(*user, name);
        uint32_t theirs = user->modes_on(name);
        if (backend->can_combine(session.modes_on(name), theirs)) continue;
        throw std::runtime_error(std::string("Another session in this process is collecting ") +
                                 (theirs & GP_MODE_COUNTERS ? "counters" : "samples") + " on " +
                                 name + ", and the hardware serves one at a time. Stop it first.");
      }
      try {
        if (users[backend].empty()) backend->attach();
      } catch (const std::exception& error) {
        if (session.options.strict) throw;
        session.refusal = intern(error.what());
        session.inbox.add(gp_note{0, session.refusal});
        continue;
      }
      users[backend].insert(&session);
      session.backends[name] = backend;
    }
  }

  void leave_backends(Session& session) {
    for (const auto& entry : session.backends) {
      Backend& backend = *entry.second;
      users[&backend].erase(&session);
      serve(entry.first, backend, now());
      if (users[&backend].empty()) guarded([&] { backend.detach(); });
    }
    for (const auto& entry : session.counter_plans) entry.second->close();
    session.backends.clear();
    session.inbox.close();
  }

  // False if the user would wait no longer.
  template <class Done>
  bool await(Guard& guard, Done done, gp_wait_check keeps_waiting) {
    for (const int64_t began = now(); !rest(guard, now() + kAskEveryNs, done);) {
      guard.unlock();
      bool goes_on = !keeps_waiting || keeps_waiting(now() - began);
      guard.lock();
      if (!goes_on) return done();
    }
    return true;
  }

  // A driver's wait cannot be interrupted, so another thread does it. Other sessions go on.
  bool drain(const Handle& session, Guard& guard, gp_wait_check keeps_waiting = wait_check) {
    auto done = std::make_shared<bool>(false);
    std::thread helper([this, session, done, backends = session->backends] {
      for (const auto& entry : backends) guarded([&] { entry.second->drain(); });
      Lock lock(mutex);
      *done = true;
      if (--session->flushes == 0 && session->outlived && !exiting) leave_backends(*session);
      changed.notify_all();
    });
    ++session->flushes;
    if (await(guard, [&] { return *done; }, keeps_waiting)) return helper.join(), true;
    helper.detach();
    [[maybe_unused]] static int registered = std::atexit([] { exiting = true; });
    return false;
  }

  void salvage(Session& session) {
    for (const auto& entry : session.backends) guarded([&] { entry.second->salvage(); });
    session.inbox.add(gp_note{0, intern("The wait for the device was cut short, so work that had "
                                        "not finished by then is missing.")});
  }

  void stop(const Handle& session, Guard& guard) {
    session->state = State::kStopping;
    update(*session);
    host_sampler::flush();
    bool may_wait = drain(session, guard);
    session->close_windows(kSampledModes, now());
    if (may_wait) await(guard, [&] { return session->flushes == 0; }, wait_check);
    session->outlived = session->flushes > 0;
    if (session->outlived) {
      salvage(*session);
      session->inbox.close();
    } else {
      leave_backends(*session);
    }
    session->state = State::kStopped;
    allocations::serve(wanted_allocations(now()));
    changed.notify_all();
  }

  // Runs on a thread of its own while the session does: its timers, and its memory.
  void attend(const Handle& handle) {
    Session& session = *handle;
    Guard guard(mutex);
    auto ended = [&] { return session.state != State::kRunning; };
    int64_t served = session.options.delay_ns ? 0 : session.opens_ns;
    while (served < session.closes_ns) {
      int64_t due = served < session.opens_ns ? session.opens_ns : session.closes_ns;
      if (rest(guard, std::min(due, now() + kRoundNs), ended)) return;
      if (session.is_over(1) && now() < session.closes_ns) {
        due = session.closes_ns = now();
        session.inbox.add(gp_note{0, intern(session.full_note)});
      }
      if (int64_t time = now(); time >= due) {
        served = time;
        update(session);
      }
      guard.unlock();
      blocks::restock();
      guard.lock();
    }
    // Another session's records would go on filling the inbox. Shutting it means waiting for the
    // device, and losing the ends of the ranges still open, so that is put off until it is needed.
    while (!rest(guard, now() + kRoundNs, ended)) {
      if (sessions.size() < 2 || !session.is_over(1.125)) continue;
      drain(handle, guard, nullptr);
      return session.inbox.close();
    }
  }

  template <class Ended>
  bool rest(Guard& guard, int64_t until_ns, Ended ended) {
    // steady_clock is CLOCK_MONOTONIC.
    std::chrono::steady_clock::time_point until{std::chrono::nanoseconds(until_ns)};
    return changed.wait_until(guard, until, ended);
  }
};

template <class Action>
auto locked(Action action) {
  auto& registry = per_process<Registry>();
  Guard guard(registry.mutex);
  return action(registry, guard);
}

}  // namespace

uint64_t create(const gp_options& options) {
  auto session = std::make_shared<Session>(options);
  return locked([&](Registry& registry, Guard&) {
    return registry.sessions.emplace(++last_id, session).first->first;
  });
}

void start(uint64_t id) {
  locked([&](Registry& registry, Guard& guard) {
    Handle session = registry.find(id);
    if (session->state != State::kCreated) {
      throw std::runtime_error("A session starts only once. Make a new session.");
    }
    const gp_options& options = session->options;
    session->inbox.open();
    try {
      registry.join_backends(*session);
    } catch (...) {
      registry.leave_backends(*session);
      throw;
    }
    session->state = State::kRunning;
    if (options.modes & GP_MODE_PC) {
      // What another session has queued would be sampled as this one's.
      session->opens_ns = kNever;
      registry.drain(session, guard);
      if (session->state != State::kRunning) return;
    }
    session->opens_ns = now() + options.delay_ns;
    registry.update(*session);
    // Setting a back end going takes time, which is not the user's.
    if (options.duration_ns) session->closes_ns = now() + options.delay_ns + options.duration_ns;
    std::thread([&registry, session] { guarded([&] { registry.attend(session); }); }).detach();
  });
}

void set_paused(uint64_t id, uint32_t modes, bool paused) {
  locked([&](Registry& registry, Guard& guard) {
    // A sample does not say which launch it is of, so the switch waits for earlier ones to end.
    if (Handle early = registry.find_running(id); modes & early->options.modes & GP_MODE_PC) {
      registry.drain(early, guard);
    }
    Handle session = registry.find_running(id);
    session->paused = paused ? session->paused | modes : session->paused & ~modes;
    registry.update(*session);
  });
}

void cap(uint64_t id, uint64_t most_bytes, const std::string& full_note) {
  locked([&](Registry& registry, Guard&) {
    Handle session = registry.find(id);
    session->options.most_bytes = most_bytes;
    session->full_note = full_note;
    session->bytes_before_cap = session->inbox.received_bytes();
  });
}

void flush(uint64_t id) {
  locked([&](Registry& registry, Guard& guard) {
    Handle session = registry.find_running(id);
    int64_t time = now();
    host_sampler::flush();
    session->split_windows(~kSampledModes, time);
    if (!registry.drain(session, guard)) {
      for (const auto& entry : session->backends) guarded([&] { entry.second->poll(); });
    }
    session->split_windows(kSampledModes, now());
    collect_records();
  });
}

void poll(uint64_t id) {
  locked([&](Registry& registry, Guard&) {
    Handle session = registry.find(id);
    host_sampler::flush();
    session->split_windows(session->options.modes, now());
    for (const auto& entry : session->backends) guarded([&] { entry.second->poll(); });
    collect_records();
  });
}

void stop(uint64_t id) {
  locked(
      [&](Registry& registry, Guard& guard) { registry.stop(registry.find_running(id), guard); });
}

void destroy(uint64_t id) {
  locked([&](Registry& registry, Guard& guard) {
    Handle session = registry.find(id);
    registry.sessions.erase(id);
    if (session->state == State::kRunning) registry.stop(session, guard);
    if (registry.sessions.empty()) per_process<Watches>().forget_stacks();
  });
}

void set_wait_check(gp_wait_check keeps_waiting) { wait_check = keeps_waiting; }

gp_text refusal(uint64_t id) {
  return locked([&](Registry& registry, Guard&) { return registry.find(id)->refusal; });
}

int64_t progress(uint64_t id) {
  return locked([&](Registry& registry, Guard&) {
    int64_t launches = 0;
    for (const auto& entry : registry.find(id)->counter_plans) launches += entry.second->chosen();
    return launches;
  });
}

size_t take(uint64_t id, gp_table table, void* out, size_t capacity, size_t& left) {
  Handle session = locked([&](Registry& registry, Guard&) { return registry.find(id); });
  return session->inbox.take(table, static_cast<std::byte*>(out), capacity, left);
}

void harvest(uint64_t id) {
  locked([&](Registry& registry, Guard&) {
    for (const auto& entry : registry.find_running(id)->backends) {
      if (!entry.second->polls_itself()) guarded([&] { entry.second->poll(); });
    }
    collect_records();
  });
}

void peek(uint64_t id, Peek& peek) {
  Handle session = locked([&](Registry& registry, Guard&) {
    Handle found = registry.find(id);
    for (auto [mode, since] : found->collecting_since) {
      gp_window open{since, std::max(since, std::min(found->closes_ns, now())), mode};
      if (peek.table == GP_WINDOWS) peek.offer(reinterpret_cast<std::byte*>(&open), sizeof open);
    }
    return found;
  });
  session->inbox.peek(peek);
}

void set_backend(const std::string& name, const std::string& key, const std::string& value) {
  locked([&](Registry&, Guard&) { find_backend(name).get().set(key, value); });
}

}  // namespace gp::sessions
