// Preloaded, it makes one block of every archive file unreadable, while the
// file that FIRMLOG_BAD_SECTOR names exists.

#define _GNU_SOURCE
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { kBadBegin = 5 * 4096, kBadEnd = 6 * 4096 };

static int IsOnBadDisk(int fd) {
  const char* const mark = getenv("FIRMLOG_BAD_SECTOR");
  char link[32];
  char path[PATH_MAX] = "";
  return mark != NULL && access(mark, F_OK) == 0 &&
         snprintf(link, sizeof(link), "/proc/self/fd/%d", fd) > 0 &&
         readlink(link, path, sizeof(path) - 1) > 0 &&
         fnmatch("*/data/archive/*.log", path, 0) == 0;
}

ssize_t pread64(int fd, void* out, size_t size, off64_t offset) {
  if (offset < kBadEnd && offset + (off64_t)size > kBadBegin &&
      IsOnBadDisk(fd)) {
    errno = EIO;
    return -1;
  }
  return syscall(SYS_pread64, fd, out, size, offset);
}

ssize_t pread(int fd, void* out, size_t size, off_t offset) {
  return pread64(fd, out, size, offset);
}
