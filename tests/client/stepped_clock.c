// Preloaded into a daemon: its wall clock is an hour behind while the file that
// $FIRMLOG_TEST_CLOCK_BACK names exists.

#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t id, struct timespec* now) {
  if (syscall(SYS_clock_gettime, id, now) != 0) return -1;
  if (id == CLOCK_REALTIME || id == CLOCK_REALTIME_COARSE) {
    const char* const path = getenv("FIRMLOG_TEST_CLOCK_BACK");
    if (path != NULL && access(path, F_OK) == 0) now->tv_sec -= 3600;
  }
  return 0;
}
