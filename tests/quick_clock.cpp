// Prints how far QuickClock ever lay outside two readings of the system's clock around it, in ns.
#include "core/quick_clock.h"

#include <cstdio>

int main() {
  gp::QuickClock clock;
  int64_t worst = 0;
  for (int i = 0; i < 2'000'000; ++i) {
    if (i % 100'000 == 0) usleep(i / 100);
    int64_t before = gp::now(), time = clock.now(), after = gp::now();
    worst = std::max({worst, before - time, time - after});
  }
  std::printf("%ld\n", worst);
}
