// Persists one wave on another thread while the sequencer builds the next.

#ifndef FIRMLOG_SERVER_ENGINE_JOURNAL_SYNCER_H_
#define FIRMLOG_SERVER_ENGINE_JOURNAL_SYNCER_H_

#include <atomic>
#include <cstdint>

#include "absl/status/status.h"
#include "server/engine/base/signals.h"
#include "server/engine/journal/journal.h"

namespace firmlog::engine {

class Syncer {
 public:
  // `signals` must outlive it.
  explicit Syncer(Signals& signals) : signals_(signals) {}

  // For the sequencer.

  bool idle() const { return phase() == Phase::kIdle; }
  void Start(const Wave& wave) {
    wave_ = wave;
    phase_.store(Phase::kStarted);
    signals_.syncer.Wake();
  }
  bool finished() const { return phase() == Phase::kFinished; }
  const Wave& wave() const { return wave_; }
  absl::Status TakeStatus() {
    phase_.store(Phase::kIdle, std::memory_order_relaxed);
    return status_;
  }

  // For its own thread.
  void Step() {
    if (phase() != Phase::kStarted) return;
    status_ = wave_.Persist();
    phase_.store(Phase::kFinished);
    signals_.sequencer.Wake();
  }

 private:
  enum class Phase : uint8_t { kIdle, kStarted, kFinished };

  Phase phase() const { return phase_.load(std::memory_order_acquire); }

  Signals& signals_;
  std::atomic<Phase> phase_{Phase::kIdle};
  Wave wave_;
  absl::Status status_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_JOURNAL_SYNCER_H_
