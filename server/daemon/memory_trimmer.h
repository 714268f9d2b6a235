// Gives back the memory that a burst of work has left with the allocator.

#ifndef FIRMLOG_SERVER_DAEMON_MEMORY_TRIMMER_H_
#define FIRMLOG_SERVER_DAEMON_MEMORY_TRIMMER_H_

#include <malloc.h>

#include <ctime>
#include <utility>

namespace firmlog::server {

// One thread. Make it before any other thread starts.
class MemoryTrimmer {
 public:
  MemoryTrimmer() {
    // malloc_trim() leaves the end of a thread's heap alone, and glibc would
    // let that grow to 64 MiB. Setting one threshold fixes both.
    mallopt(M_TRIM_THRESHOLD, 4 << 20);
    mallopt(M_MMAP_THRESHOLD, 8 << 20);
  }

  // Call it once a second.
  void Tick() {
    const std::clock_t now = std::clock();
    if (now - std::exchange(last_tick_, now) > CLOCKS_PER_SEC / 100) {
      trims_left_ = kTrims;
    } else if (trims_left_ > 0) {
      --trims_left_;
      malloc_trim(0);
    }
  }

 private:
  // Some buffers are freed only by the next checkpoint.
  static constexpr int kTrims = 10;

  std::clock_t last_tick_ = 0;
  int trims_left_ = 0;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_MEMORY_TRIMMER_H_
