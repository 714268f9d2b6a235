// What the engine's threads tell each other.

#ifndef FIRMLOG_SERVER_ENGINE_BASE_SIGNALS_H_
#define FIRMLOG_SERVER_ENGINE_BASE_SIGNALS_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>

#include "absl/status/status.h"
#include "server/engine/base/clock.h"
#include "server/engine/base/doorbell.h"
#include "server/engine/base/instruments.h"
#include "server/engine/base/meter.h"
#include "server/engine/base/options.h"

namespace firmlog::engine {

// Thread-safe.
class Signals {
 public:
  // `options` must outlive it.
  explicit Signals(const Options& options)
      : clock(options), options_(options) {}

  // Stops all writing, for good. The first cause is kept and reported.
  void Fail(const absl::Status& cause) {
    std::call_once(fail_once_, [&] {
      failure_ = cause;
      failed_.store(true);
      sequencer.Ring();
      if (options_.on_failure) options_.on_failure(cause);
    });
  }
  bool failed() const { return failed_.load(std::memory_order_acquire); }
  absl::Status failure() const {
    return failed() ? failure_ : absl::OkStatus();
  }

  void Notice(std::string_view message) const {
    if (options_.on_notice) options_.on_notice(message);
  }

  void GoodNews(std::string_view message) const {
    if (options_.on_good_news) options_.on_good_news(message);
  }

  // A write found no space, or no descriptor. The next checkpoint to succeed
  // ends the stall.
  void Stall(const absl::Status& cause) {
    {
      const std::lock_guard lock(stall_mutex_);
      stall_cause_ = cause;
    }
    if (checkpoint_stalled.exchange(true)) return;
    Notice("refusing appends until this is resolved: " +
           std::string(cause.message()));
    checkpointer.Ring();
    sequencer.Ring();
  }

  // OK unless a stall is all that makes disk_full() true.
  absl::Status stall_cause() const {
    if (disk_low.load() || !checkpoint_stalled.load()) return absl::OkStatus();
    const std::lock_guard lock(stall_mutex_);
    return stall_cause_;
  }

  // A read has come upon damage. The same damage is not told twice in a row.
  void NoticeCorruption(const absl::Status& damage) {
    ++corruptions;
    const size_t hash = std::hash<std::string>()(damage.ToString());
    if (last_damage_.exchange(hash) != hash)
      Notice(std::string(damage.message()));
  }

  // Ends the reads that wait for records, now and from now on, with `cause`.
  // An OK one lets them wait again.
  void DismissReaders(const absl::Status& cause, bool stale_ones_too) {
    const std::lock_guard lock(dismissal_mutex_);
    dismissal_ = cause;
    dismisses_stale_ = stale_ones_too;
    dismissing_.store(!cause.ok());
  }
  absl::Status CheckReaderMayWait(bool stale) const {
    if (!dismissing_.load()) return absl::OkStatus();
    const std::lock_guard lock(dismissal_mutex_);
    return stale && !dismisses_stale_ ? absl::OkStatus() : dismissal_;
  }

  // Nanoseconds since the Unix epoch.
  int64_t Now() const { return clock.Now(); }

  // How many readers wait for the log. Logs may share a counter.
  std::atomic<uint32_t>& watchers(uint64_t log_id) {
    return watchers_[log_id % watchers_.size()];
  }

  Clock clock;

  Doorbell sequencer;
  Doorbell syncer;
  Doorbell archiver;
  Doorbell checkpointer;
  Doorbell janitor;
  Doorbell watermark;

  // Written by the sequencer.
  alignas(64) Gauge appended_batches;
  Gauge appended_records;
  Gauge appended_bytes;  // In packed form.
  Gauge barriers;
  Gauge unhindered_steps;  // After which nothing waited for a disk.
  Gauge log_count;
  Gauge level;
  Measurements measurements;

  // Damaged ranges that reads have come upon.
  alignas(64) std::atomic<uint64_t> corruptions{0};
  // Written by the scrub.
  Gauge scrubbed_bytes;
  Gauge scrub_passes;

  // The archive's disk could no longer take the whole journal.
  alignas(64) std::atomic<bool> disk_low{false};
  // A checkpoint waits for space, so waiting for one would be in vain.
  std::atomic<bool> checkpoint_stalled{false};

  // The janitor gives the sequencer's sweep a tick each second.
  std::atomic<bool> sweep_pending{false};
  std::atomic<bool> sweep_tick{false};

  // The archive has caught up with whatever readers have been shown before.
  std::atomic<bool> readable{true};
  bool disk_full() const {
    return disk_low.load() || checkpoint_stalled.load();
  }

 private:
  const Options& options_;
  std::atomic<bool> failed_{false};
  std::once_flag fail_once_;
  absl::Status failure_;
  mutable std::mutex stall_mutex_;
  absl::Status stall_cause_;  // Guarded by `stall_mutex_`.
  std::atomic<bool> dismissing_{false};
  mutable std::mutex dismissal_mutex_;
  absl::Status dismissal_;  // This and the next are guarded by that.
  bool dismisses_stale_ = false;
  std::atomic<size_t> last_damage_{0};
  std::array<std::atomic<uint32_t>, 16384> watchers_{};
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_BASE_SIGNALS_H_
