// What the engine's threads share.

#ifndef FIRMLOG_SERVER_ENGINE_BASE_SIGNALS_H_
#define FIRMLOG_SERVER_ENGINE_BASE_SIGNALS_H_

#include <atomic>

#include "server/engine/base/clock.h"
#include "server/engine/base/doorbell.h"
#include "server/engine/base/health.h"
#include "server/engine/base/meter.h"
#include "server/engine/base/options.h"
#include "server/engine/base/read_signals.h"

namespace firmlog::engine {

// Thread-safe.
struct Signals {
  // `options` must outlive it.
  explicit Signals(const Options& options)
      : clock(options), health(options, sequencer, checkpointer) {}

  Clock clock;

  Doorbell sequencer;
  Doorbell syncer;
  Doorbell archiver;
  Doorbell checkpointer;
  Doorbell janitor;
  Doorbell watermark;
  Doorbell queues;
  Doorbell scrubber;
  Doorbell compressor;
  Doorbell tier;

  StoreHealth health;
  ReadSignals readers;
  Measurements measurements;

  // Until the engine's own have started, no part of it starts a thread.
  std::atomic<bool> has_threads{false};
  // The janitor gives the sequencer's sweep a tick each second.
  std::atomic<bool> sweep_pending{false};
  std::atomic<bool> sweep_tick{false};
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_BASE_SIGNALS_H_
