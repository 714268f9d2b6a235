// Runs the protocol on the sequencer's thread, so that checking an epoch and
// appending are one step.

#ifndef FIRMLOG_SERVER_REPLICATION_DRIVER_H_
#define FIRMLOG_SERVER_REPLICATION_DRIVER_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <vector>

#include "server/engine/commit/replication.h"
#include "server/replication/protocol.h"

namespace firmlog::replication {

// For one opening of an engine, as its Options::replication.
class Driver final : public engine::Replication {
 public:
  using Event = std::function<void(Protocol&)>;

  // `environment` must outlive it. `boot` is random, and not 0. A null `clock`
  // means the steady clock.
  Driver(Settings settings, Environment& environment, uint64_t boot,
         std::function<Time()> clock = nullptr);

  // Any thread; follow with Engine::Wake(). An event never runs if the engine
  // stops first.
  void Post(Event event);
  // The same, but it drops the message if too many are waiting.
  void Deliver(Message message);

  void OnEntry(uint64_t sequence, uint64_t epoch,
               std::string_view payload) override;
  void Flush(engine::ReplicaLog& log) override;
  bool Step(engine::ReplicaLog& log) override;
  std::chrono::milliseconds patience() const override;

 private:
  Time Now() const;

  const Settings settings_;
  Environment& environment_;
  const uint64_t boot_;
  const std::function<Time()> clock_;
  Backlog backlog_;
  std::optional<Protocol> protocol_;  // From the first step on.
  std::vector<Event> running_;

  std::mutex mutex_;
  std::vector<Event> events_;
  size_t message_bytes_ = 0;
  std::atomic<bool> has_events_{false};
};

}  // namespace firmlog::replication

#endif  // FIRMLOG_SERVER_REPLICATION_DRIVER_H_
