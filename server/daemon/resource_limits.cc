#include "server/daemon/resource_limits.h"

#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>

#include <algorithm>
#include <thread>

#include "absl/strings/str_format.h"
#include "firmlog/units.h"
#include "pmem/check.h"
#include "server/daemon/open_files.h"

namespace firmlog::server {
namespace {

// Of a store, its listeners and a group's, apart from the journal's ring.
constexpr int kStoreFds = 24;
constexpr int kGroupFds = 8;
// The journal's buffer, the rings' staging, and a heap to begin with.
constexpr uint64_t kBufferBytes = uint64_t{96} << 20;
constexpr uint64_t kProgramBytes = uint64_t{96} << 20;
// What glibc reserves for each heap, and twice that while it aligns one.
constexpr uint64_t kHeapReserveBytes = uint64_t{64} << 20;

uint64_t LimitOn(int resource) {
  rlimit limit{.rlim_cur = RLIM_INFINITY};
  getrlimit(resource, &limit);
  return limit.rlim_cur;
}

uint64_t BytesOfStacks() {
  pthread_attr_t defaults;
  size_t each = 0;
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &each);
  pthread_attr_destroy(&defaults);
  // Ours, and gRPC's for etcd. Their pools grow with the cores, up to a point.
  return each * (42 + std::min(std::thread::hardware_concurrency(), 48U));
}

absl::Status CheckLimit(int resource, const char* what, uint64_t needed) {
  if (LimitOn(resource) >= needed) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrFormat(
      "the limit on %s is %s, and the daemon needs %s: raise it", what,
      FormatSize(LimitOn(resource)), FormatSize(needed)));
}

}  // namespace

absl::Status FitResourceLimits(const engine::JournalGeometry& journal,
                               bool journal_is_mapped, bool in_group) {
  FIRMLOG_RETURN_IF_ERROR(
      CheckRoomForConnections(static_cast<int>(journal.file_count) + kStoreFds +
                              (in_group ? kGroupFds : 0)));
  // An archive file ends with the batch that takes it past its size.
  FIRMLOG_RETURN_IF_ERROR(
      CheckLimit(RLIMIT_FSIZE, "the size of a file (ulimit -f)",
                 engine::Tuning().segment_bytes + 2 * journal.window_bytes));

  const uint64_t data = BytesOfStacks() + kBufferBytes;
  const uint64_t space =
      data + kProgramBytes + (journal_is_mapped ? journal.total_bytes() : 0);
  FIRMLOG_RETURN_IF_ERROR(CheckLimit(RLIMIT_DATA, "data (ulimit -d)", data));
  FIRMLOG_RETURN_IF_ERROR(
      CheckLimit(RLIMIT_AS, "address space (ulimit -v)", space));
  // Or the heaps would take what the stacks need. gRPC hangs without a word if
  // it cannot start a thread.
  const uint64_t heaps = (LimitOn(RLIMIT_AS) - space) / (2 * kHeapReserveBytes);
  if (heaps < uint64_t{8} * std::thread::hardware_concurrency()) {
    mallopt(M_ARENA_MAX, static_cast<int>(heaps) + 1);
  }
  return absl::OkStatus();
}

}  // namespace firmlog::server
