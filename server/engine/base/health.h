// Whether the store can write, and what its operator is told.

#ifndef FIRMLOG_SERVER_ENGINE_BASE_HEALTH_H_
#define FIRMLOG_SERVER_ENGINE_BASE_HEALTH_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "server/engine/base/doorbell.h"
#include "server/engine/base/options.h"

namespace firmlog::engine {

// Thread-safe.
class StoreHealth {
 public:
  // The arguments must outlive it.
  StoreHealth(const Options& options, Doorbell& sequencer,
              Doorbell& checkpointer)
      : options_(options), sequencer_(sequencer), checkpointer_(checkpointer) {}

  // Stops all writing, for good. The first cause is kept and reported.
  void Fail(const absl::Status& cause) {
    std::call_once(fail_once_, [&] {
      failure_ = cause;
      failed_.store(true);
      sequencer_.Wake();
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
    checkpointer_.Wake();
    sequencer_.Wake();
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

  bool disk_full() const {
    return disk_low.load() || checkpoint_stalled.load();
  }

  // Damaged ranges that reads have come upon.
  alignas(64) std::atomic<uint64_t> corruptions{0};
  // The archive's disk could no longer take the whole journal.
  alignas(64) std::atomic<bool> disk_low{false};
  // A checkpoint waits for space, so waiting for one would be in vain.
  std::atomic<bool> checkpoint_stalled{false};

 private:
  std::atomic<bool> failed_{false};
  const Options& options_;
  Doorbell& sequencer_;
  Doorbell& checkpointer_;
  std::once_flag fail_once_;
  absl::Status failure_;
  mutable std::mutex stall_mutex_;
  absl::Status stall_cause_;  // Guarded by `stall_mutex_`.
  std::atomic<size_t> last_damage_{0};
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_BASE_HEALTH_H_
