#include "server/daemon/watchdog.h"

#include <pthread.h>
#include <spdlog/spdlog.h>
#include <systemd/sd-daemon.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>

namespace firmlog::server {
namespace {

constexpr std::chrono::microseconds kLongestPulseInterval{1'000'000};
// So that only a stall of nearly systemd's whole timeout is fatal.
constexpr int kPulsesPerTimeout = 10;
// Pulses are counted, and not timed, so that a paused process has not stalled.
constexpr int kMissedPulsesOfAStall = 3;

}  // namespace

void Watchdog::Start() {
  thread_ = std::jthread(std::bind_front(&Watchdog::Run, this));
}

void Watchdog::Run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "watchdog");
  uint64_t timeout_micros = 0;
  const bool watched = sd_watchdog_enabled(0, &timeout_micros) > 0;
  const std::chrono::microseconds timeout(timeout_micros);
  const auto interval =
      watched ? std::min(timeout / kPulsesPerTimeout, kLongestPulseInterval)
              : kLongestPulseInterval;
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  for (int64_t missed = 0; !stop.stop_requested();) {
    missed = pulse_.Take() ? 0 : missed + 1;
    if (missed == 0) {
      if (watched) sd_notify(0, "WATCHDOG=1");
      if (stalled_.exchange(false)) {
        spdlog::info("the sequencer makes progress again");
      }
    } else if (missed == kMissedPulsesOfAStall) {
      stalled_.store(true);
      spdlog::warn(
          "the sequencer makes no progress{}",
          watched ? "; if that lasts, systemd's watchdog ends the daemon" : "");
    }
    sleeper.wait_for(lock, stop, interval, [] { return false; });
  }
}

}  // namespace firmlog::server
