// Tells a watchdog whether the sequencer is getting anywhere.

#ifndef FIRMLOG_SERVER_ENGINE_BASE_PULSE_H_
#define FIRMLOG_SERVER_ENGINE_BASE_PULSE_H_

#include <cstdint>
#include <mutex>
#include <optional>
#include <utility>

#include "server/engine/base/signals.h"

namespace firmlog::engine {

// Thread-safe. It follows one engine after another; see Options::pulse.
class Pulse {
 public:
  // Whether, since the last call, the sequencer has finished a barrier or found
  // that nothing waits for its disks. Waiting for peers is no fault of its own.
  // True while no engine runs. Never waits for the sequencer.
  bool Take() {
    const std::lock_guard lock(mutex_);
    if (signals_ == nullptr) return true;
    const uint64_t beats = signals_->measurements.beats();
    signals_->sequencer.Wake();  // So that an idle one beats before next time.
    return std::exchange(last_beats_, beats) != beats;
  }

  // For the engine. `signals` must live until the next call, and may be null.
  void Follow(Signals* signals) {
    const std::lock_guard lock(mutex_);
    signals_ = signals;
    last_beats_.reset();
  }

 private:
  std::mutex mutex_;
  Signals* signals_ = nullptr;
  std::optional<uint64_t> last_beats_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_BASE_PULSE_H_
