// `now()` for one thread's hot path. Reading the system's clock waits for the processor's pipeline,
// which is a third of what recording a launch costs, and reading the cycle counter does not.
#pragma once

#include <algorithm>
#include <cmath>

#include "core/host.h"

namespace gp {

// Counts cycles for up to kFreshNs after a reading of the system's clock. A counter that stops or
// jumps is caught at the next reading, and goes unused until it has kept time again.
// `Source` has the two readings, so that a test can script them.
template <class Source>
class CycleClock {
 public:
  int64_t now() {
    uint64_t since = Source::cycles() - read_.cycles;
    if (since >= fresh_cycles_) return read_again();
    return read_.ns + static_cast<int64_t>(since * ns_per_cycle_ >> kFractionBits);
  }

 private:
  static constexpr int kFractionBits = 32;
  static constexpr int64_t kFreshNs = 200'000, kBaselineNs = 1'000'000, kToleranceNs = 200;

  struct Reading {
    uint64_t cycles;
    int64_t ns;
  };

  [[gnu::noinline]] int64_t read_again() {
    const int64_t before = Source::ns();
    const uint64_t cycles = Source::cycles();
    const int64_t after = Source::ns();
    fresh_cycles_ = 0;
    if (after - before > 2 * kToleranceNs) return after;  // The thread was interrupted.
    read_ = {cycles, (before + after) / 2};

    const double elapsed_ns = read_.ns - base_.ns, elapsed_cycles = cycles - base_.cycles;
    // Over a much shorter time than it is to be used for, any rate would pass.
    const bool kept_time =
        elapsed_ns >= kFreshNs / 2 &&
        std::abs(elapsed_cycles * rate_ - elapsed_ns) <= kToleranceNs + elapsed_ns / 2000;
    if (kept_time && rate_ > 0) {
      ns_per_cycle_ = static_cast<uint64_t>(rate_ * (uint64_t{1} << kFractionBits));
      fresh_cycles_ = static_cast<uint64_t>(kFreshNs / rate_);
    }
    if (elapsed_ns >= kBaselineNs) {
      rate_ = elapsed_ns / std::max(elapsed_cycles, 1.0);
      base_ = read_;
    }
    return read_.ns;
  }

  uint64_t fresh_cycles_ = 0, ns_per_cycle_ = 0;
  Reading read_{}, base_{};
  double rate_ = 0;
};

#ifdef __x86_64__

struct TimeStampCounter {
  static uint64_t cycles() { return __builtin_ia32_rdtsc(); }
  static int64_t ns() { return gp::now(); }
};

using QuickClock = CycleClock<TimeStampCounter>;

#else

struct QuickClock {
  int64_t now() { return gp::now(); }
};

#endif

}  // namespace gp
