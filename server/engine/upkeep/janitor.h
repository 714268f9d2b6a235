// All that time does to a store: retention, forgetting clients and temporary
// producers, and mending what a wrong clock has left.

#ifndef FIRMLOG_SERVER_ENGINE_UPKEEP_JANITOR_H_
#define FIRMLOG_SERVER_ENGINE_UPKEEP_JANITOR_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "server/engine/archive/archive.h"
#include "server/engine/archive/catalog.h"
#include "server/engine/read/scanner.h"
#include "server/engine/sequencer/command.h"
#include "server/engine/store/watermark.h"

namespace firmlog::engine {

// It reads the archive on its own thread, and leaves each decision to a command
// that checks it against the state again.
class Janitor {
 public:
  // The arguments must outlive it.
  Janitor(Archive& archive, Watermark& watermark, CommandRunner& runner,
          const StateLimits& limits)
      : archive_(archive),
        clock_(archive.signals().clock),
        watermark_(watermark),
        runner_(runner),
        limits_(limits) {}

  // Call it once a second, and no more often.
  void Step();
  // Part of a step, which may also come at any other time.
  void TakeBackFutureTimes();

 private:
  struct Oldest {
    uint64_t lsn = 0;
    int64_t time = 0;
  };
  struct Candidate {
    LogView log;
    std::optional<int64_t> expired_before;
    std::optional<uint64_t> held_from;
  };

  void CheckClock();
  std::vector<Candidate> FindCandidates();
  std::optional<int64_t> ExpiredBefore(const LogView& log);
  absl::StatusOr<Position> FindTarget(const Candidate& candidate);
  void ApplyRetention();
  absl::Status FindHolders(std::span<Candidate> candidates);
  void TickSweep();
  void ExpireProducers(int64_t now);
  void DeleteExpiredProducers(int64_t cutoff);
  void ForgetIdleClients();
  void RunInSmallSteps(std::span<Command> commands);

  Archive& archive_;
  Clock& clock_;
  Watermark& watermark_;
  CommandRunner& runner_;
  const StateLimits& limits_;
  uint64_t clock_jumps_ = 0;
  int64_t clock_saved_at_ = clock_.Now();
  bool future_times_due_ = true;
  // By log, so that a log with nothing due costs no read.
  absl::flat_hash_map<uint64_t, Oldest> oldest_;
  // The times of the latest steps, oldest first.
  std::deque<int64_t> step_times_;
  uint64_t steps_ = 0;
  // ClientTable::uses(), as it was at the latest looks, oldest first.
  std::deque<uint64_t> client_uses_;
  uint64_t steps_to_look_ = 0;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_UPKEEP_JANITOR_H_
