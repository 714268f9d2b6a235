// What the sequencer and the readers tell each other.

#ifndef FIRMLOG_SERVER_ENGINE_BASE_READ_SIGNALS_H_
#define FIRMLOG_SERVER_ENGINE_BASE_READ_SIGNALS_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>

#include "absl/status/status.h"

namespace firmlog::engine {

// Thread-safe.
class ReadSignals {
 public:
  // Ends the reads that wait for records, now and from now on, with `cause`.
  // An OK one lets them wait again.
  void Dismiss(const absl::Status& cause, bool stale_ones_too) {
    const std::lock_guard lock(dismissal_mutex_);
    dismissal_ = cause;
    dismisses_stale_ = stale_ones_too;
    dismissing_.store(!cause.ok());
  }
  absl::Status CheckMayWait(bool stale) const {
    if (!dismissing_.load()) return absl::OkStatus();
    const std::lock_guard lock(dismissal_mutex_);
    return stale && !dismisses_stale_ ? absl::OkStatus() : dismissal_;
  }

  // False on a member that has not caught up, or gets no new records.
  bool IsUpToDate() const { return readable.load() && !dismissing_.load(); }

  // How many readers wait for the log. Logs may share a counter.
  std::atomic<uint32_t>& watchers(uint64_t log_id) {
    return watchers_[log_id % watchers_.size()];
  }

  // The archive has caught up with whatever readers have been shown before.
  std::atomic<bool> readable{true};

 private:
  std::atomic<bool> dismissing_{false};
  mutable std::mutex dismissal_mutex_;
  absl::Status dismissal_;  // This and the next are guarded by that.
  bool dismisses_stale_ = false;
  std::array<std::atomic<uint32_t>, 16384> watchers_{};
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_BASE_READ_SIGNALS_H_
