#include "server/daemon/systemd.h"

#include <pthread.h>
#include <spdlog/spdlog.h>
#include <systemd/sd-daemon.h>

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <stop_token>

namespace firmlog::server {
namespace {

// So that only a stall of nearly the whole timeout is fatal.
constexpr int kPulsesPerTimeout = 10;

void RunWatchdog(const std::stop_token& stop, engine::Pulse& pulse,
                 std::chrono::microseconds interval) {
  pthread_setname_np(pthread_self(), "watchdog");
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  for (bool was_alive = true; !stop.stop_requested();) {
    const bool alive = pulse.Take();
    if (alive) {
      sd_notify(0, "WATCHDOG=1");
      if (!was_alive) spdlog::info("the sequencer makes progress again");
    } else if (was_alive) {
      spdlog::warn(
          "the sequencer makes no progress; if that lasts, systemd's watchdog "
          "ends the daemon");
    }
    was_alive = alive;
    sleeper.wait_for(lock, stop, interval, [] { return false; });
  }
}

}  // namespace

void NotifyReady() { sd_notify(0, "READY=1"); }

void NotifyStopping() { sd_notify(0, "STOPPING=1"); }

std::jthread FeedWatchdog(engine::Pulse& pulse) {
  uint64_t timeout_micros = 0;
  if (sd_watchdog_enabled(0, &timeout_micros) <= 0) return {};
  return std::jthread(
      RunWatchdog, std::ref(pulse),
      std::chrono::microseconds(timeout_micros / kPulsesPerTimeout));
}

}  // namespace firmlog::server
