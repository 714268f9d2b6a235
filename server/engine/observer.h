// Gathers the engine's numbers for whoever reports them.

#ifndef FIRMLOG_SERVER_ENGINE_OBSERVER_H_
#define FIRMLOG_SERVER_ENGINE_OBSERVER_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "firmlog/queue_types.h"
#include "server/engine/base/meter.h"
#include "server/engine/base/options.h"
#include "server/engine/format/rows.h"
#include "server/engine/sequencer/command.h"

namespace firmlog::engine {

class Core;

// How many there are of each thing that has a limit, or may be.
struct Population {
  uint64_t logs = 0;
  uint64_t keys = 0;
  uint64_t producers = 0;
  uint64_t temporary_producers = 0;
  uint64_t cursors = 0;
  uint64_t queues = 0;
  uint64_t client_rows = 0;
  // In any one log.
  uint64_t log_keys = 0;
  uint64_t log_producers = 0;  // Of either kind.
  uint64_t log_cursors = 0;
  uint64_t log_client_rows = 0;  // For its writers.
};

// What only the sequencer may look at.
struct Census {
  static constexpr size_t kMaxLogs = 100;
  static constexpr size_t kMaxCursors = 100;

  struct Log {
    StoredName name;
    uint64_t records = 0;  // Ever appended.
    uint64_t stored_bytes = 0;
    uint64_t quota_bytes = 0;  // 0 unless it refuses appends when full.
    uint64_t id = 0;
    uint64_t disk_bytes = 0;
    uint64_t tiered_bytes = 0;
  };
  struct Cursor {
    StoredName log;
    StoredName name;
    uint64_t lag = 0;
    bool holds = false;
  };

  // The largest logs, and the cursors that are furthest behind, in that order.
  std::vector<Log> logs;
  std::vector<Cursor> cursors;
  std::vector<QueueInfo> queues;  // All of them.
  Population counts;
};

struct Observation {
  // Live, and good for as long as the engine.
  const Measurements& measurements;
  uint64_t archive_lag_bytes = 0;
  uint64_t tail_bytes = 0;
  uint64_t free_bytes = 0;
  uint64_t fetched_bytes = 0;
  uint64_t checkpoints = 0;
  uint64_t corruptions = 0;
  std::chrono::nanoseconds recovery{0};
  std::chrono::nanoseconds clock_disagreement{0};
  std::chrono::nanoseconds clock_skipped{0};
  Population limits;
  // The last one that was finished.
  Census census;
  // How long the sequencer has left the census unanswered, if that is longer
  // than the observer's patience.
  std::chrono::nanoseconds stall{0};
};

// Thread-safe. It takes a census in short turns, so that appends pass between
// them, and polls for each answer, so that the sequencer takes no lock for it.
class Observer {
 public:
  // It must not be destroyed before `core` is closed.
  explicit Observer(Core& core) : core_(core) {}

  // Waits for the sequencer for twice `patience` at most. A census that is not
  // finished by then goes on in the next call.
  Observation Observe(std::chrono::nanoseconds patience);

 private:
  using Clock = std::chrono::steady_clock;

  void AdvanceCensus(Clock::time_point deadline, Clock::duration patience);
  bool Ask();
  void Visit(const State& state);
  void Restart();

  Core& core_;
  std::mutex mutex_;  // Among observers only.
  Census finished_;
  Clock::time_point asked_at_;

  // From Ask() until `answered_`, these are the sequencer's.
  std::optional<Command> command_;
  std::atomic<bool> answered_ = false;
  Census partial_;
  StoredName next_log_{};  // Empty at the start and at the end.
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_OBSERVER_H_
