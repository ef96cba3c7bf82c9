#include "python/thread_probe.h"

#include <fcntl.h>

#include <cstdio>
#include <cstring>
#include <string>

#include "core/host.h"
#include "python/frames.h"

namespace gp {
namespace {

// Older C libraries lack these names. The number is the same on every architecture.
constexpr long kCloseRange = 436, kCloseRangeUnshare = 1 << 1;

// These go straight to the kernel. A sanitizer takes a descriptor's number to be the process's.
int open_entry(const std::string& path) {
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC));
}

void close_entry(int file) {
  if (file >= 0) syscall(SYS_close, file);
}

gp_host_state state_in(long call, uintptr_t first_argument) {
  switch (call) {
    case SYS_futex:
      return py_is_gil(first_argument) ? GP_ON_GIL : GP_ON_LOCK;
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
      return GP_ASLEEP;
#ifdef SYS_select
    case SYS_select:
#endif
    case SYS_pselect6:  // Python 3.10 sleeps by selecting on no files.
      return first_argument ? GP_ON_IO : GP_ASLEEP;
    case SYS_wait4:
    case SYS_waitid:
      return GP_ON_PROCESS;
#ifdef SYS_poll
    case SYS_poll:
    case SYS_epoll_wait:
    case SYS_open:
    case SYS_rename:
    case SYS_unlink:
#endif
    case SYS_ppoll:
    case SYS_epoll_pwait:
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
    case SYS_write:
    case SYS_writev:
    case SYS_pwrite64:
    case SYS_openat:
    case SYS_close:
    case SYS_fsync:
    case SYS_fdatasync:
    case SYS_newfstatat:
    case SYS_getdents64:
    case SYS_sendfile:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_connect:
    case SYS_accept4:
      return GP_ON_IO;
    default:
      return GP_BLOCKED;
  }
}

}  // namespace

bool ThreadProbe::unshare_descriptors() {
  return syscall(kCloseRange, 0u, ~0u, kCloseRangeUnshare) == 0;
}

ThreadProbe::ThreadProbe(int32_t thread, bool keeps_file)
    : thread_(thread),
      knows_calls_(faccessat(AT_FDCWD, "/proc/self/syscall", R_OK, AT_EACCESS) == 0),
      path_("/proc/self/task/" + std::to_string(thread) + (knows_calls_ ? "/syscall" : "/stat")),
      file_(keeps_file ? open_entry(path_) : -1) {}

ThreadProbe::~ThreadProbe() { close_entry(file_); }

bool ThreadProbe::may_have_run() {
  timespec time;
  // gVisor's clocks of threads move only every 10 ms.
  if (!knows_calls_ || clock_gettime(cpu_clock_of(thread_), &time) != 0) return true;
  int64_t cpu_ns = time.tv_sec * 1'000'000'000LL + time.tv_nsec;
  return std::exchange(cpu_ns_, cpu_ns) != cpu_ns;
}

gp_host_state ThreadProbe::state() const {
  char text[256] = {};
  int file = file_ >= 0 ? file_ : open_entry(path_);
  long size = syscall(SYS_pread64, file, text, sizeof text - 1, 0L);
  if (file != file_) close_entry(file);
  if (size <= 0) return GP_STATE_UNKNOWN;
  if (!knows_calls_) {
    const char* name_end = std::strrchr(text, ')');
    return !name_end ? GP_STATE_UNKNOWN : name_end[2] == 'R' ? GP_RUNNING : GP_BLOCKED;
  }
  long call;
  uintptr_t first_argument;
  // See proc_pid_syscall(5). A thread that is not blocked reads "running".
  if (std::sscanf(text, "%ld %lx", &call, &first_argument) != 2) return GP_RUNNING;
  return state_in(call, first_argument);
}

}  // namespace gp
