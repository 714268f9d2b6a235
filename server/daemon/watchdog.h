// Notices a stalled sequencer, for the probes and for systemd.

#ifndef FIRMLOG_SERVER_DAEMON_WATCHDOG_H_
#define FIRMLOG_SERVER_DAEMON_WATCHDOG_H_

#include <atomic>
#include <stop_token>
#include <thread>

#include "server/engine/base/pulse.h"

namespace firmlog::server {

// Runs one thread, from Start() on. It must outlive every engine that has its
// pulse.
class Watchdog {
 public:
  engine::Pulse& pulse() { return pulse_; }
  // Call it once.
  void Start();
  // Any thread.
  bool stalled() const { return stalled_.load(); }

 private:
  void Run(const std::stop_token& stop);

  engine::Pulse pulse_;
  std::atomic<bool> stalled_ = false;
  std::jthread thread_;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_WATCHDOG_H_
