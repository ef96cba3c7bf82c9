// Gives a program that is told to end the time to save its profile.
#include <semaphore.h>
#include <signal.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "core/boundary.h"
#include "core/records.h"

namespace gp::termination {
namespace {

sem_t arrival;
std::atomic<pid_t> owner{0};
std::atomic<bool> caught{false};
pthread_t noticing_thread;
int notice_signal;

void on_signal(int) {
  if (getpid() != owner) return gp_terminate();
  // `timeout` sends it twice: to the program, and to its group.
  if (caught.exchange(true)) return;
  sem_post(&arrival);
  pthread_kill(noticing_thread, notice_signal);
}

}  // namespace
}  // namespace gp::termination

void gp_termination_catch(int notice) {
  using namespace gp::termination;
  if (!owner) {
    sem_init(&arrival, 0, 0);
    noticing_thread = pthread_self(), notice_signal = notice, owner = getpid();
  }
  struct sigaction action{};
  if (sigaction(SIGTERM, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) return;
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
}

void gp_termination_await(int64_t grace_ns) {
  while (sem_wait(&gp::termination::arrival) != 0) continue;
  gp::guarded([&] {
    std::thread([grace_ns] {
      std::this_thread::sleep_for(std::chrono::nanoseconds(grace_ns));
      gp_terminate();
    }).detach();
  });
}

int gp_termination_caught() { return gp::termination::caught; }

void gp_terminate() {
  signal(SIGTERM, SIG_DFL);
  kill(getpid(), SIGTERM);
}
