// Runs CycleClock on a scripted machine. Prints its worst error in ns, and the percentage of its
// readings that did not need the system's clock.
#include "core/quick_clock.h"

#include <cstdio>
#include <cstdlib>

struct Machine {
  static inline int64_t time = 1'000'000'000, clock_readings = 0;
  static inline double counter = 0, cycles_per_ns = 2.7;

  static void pass(int64_t ns) { time += ns, counter += ns * cycles_per_ns; }
  static uint64_t cycles() { return pass(10), counter; }
  static int64_t ns() { return pass(25), ++clock_readings, time; }
};

int main() {
  constexpr int kReadings = 2'000'000;
  gp::CycleClock<Machine> clock;
  int64_t worst = 0, quick = 0;
  for (int i = 0; i < kReadings; ++i) {
    Machine::pass(i % 100'000 ? 50 : i * 10);            // Now and then the thread sleeps.
    if (i == 500'000) Machine::cycles_per_ns *= 1.0004;  // NTP slews the clock.
    if (i == 1'000'000) Machine::counter += 1e12;        // The thread moves to another counter,
    if (i == 1'500'001) Machine::counter -= 1e12;        // and back.
    int64_t before = Machine::clock_readings, time = clock.now();
    worst = std::max(worst, std::abs(time - Machine::time));
    quick += before == Machine::clock_readings;
  }
  std::printf("%ld %ld\n", worst, 100 * quick / kReadings);
}
