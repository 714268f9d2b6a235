#include "server/replication/driver.h"

#include <utility>

namespace firmlog::replication {
namespace {

constexpr size_t kMaxWaitingMessageBytes = size_t{64} << 20;

}  // namespace

Driver::Driver(Settings settings, Environment& environment, uint64_t boot,
               std::function<Time()> clock)
    : settings_(std::move(settings)),
      environment_(environment),
      boot_(boot),
      clock_(std::move(clock)),
      backlog_(settings_.backlog_bytes) {}

Time Driver::Now() const {
  if (clock_) return clock_();
  return std::chrono::time_point_cast<Duration>(
      std::chrono::steady_clock::now());
}

void Driver::Post(Event event) {
  const std::lock_guard lock(mutex_);
  events_.push_back(std::move(event));
  has_events_.store(true);
}

void Driver::Deliver(Message message) {
  const auto* const append = std::get_if<Append>(&message.body);
  const std::lock_guard lock(mutex_);
  if (message_bytes_ > kMaxWaitingMessageBytes) return;
  message_bytes_ += sizeof(message) + (append ? append->entries.size() : 0);
  events_.emplace_back(
      [moved = std::move(message)](Protocol& protocol) mutable {
        protocol.OnMessage(std::move(moved));
      });
  has_events_.store(true);
}

void Driver::OnEntry(uint64_t sequence, uint64_t epoch,
                     std::string_view payload) {
  backlog_.Add(sequence, epoch, payload);
  // It is larger than the uncommitted tail, so its size may decide alone.
  if (!protocol_.has_value()) backlog_.Trim(0, sequence);
}

void Driver::Flush(engine::ReplicaLog& /*log*/) {
  if (!protocol_.has_value()) return;
  protocol_->SetTime(Now());
  protocol_->Ship();
}

bool Driver::Step(engine::ReplicaLog& log) {
  if (!protocol_.has_value()) {
    protocol_.emplace(settings_, boot_, environment_, log, backlog_, Now());
  }
  protocol_->SetTime(Now());
  if (has_events_.load()) {
    const std::lock_guard lock(mutex_);
    running_.swap(events_);
    message_bytes_ = 0;
    has_events_.store(false);
  }
  for (const Event& event : running_) event(*protocol_);
  const bool had_events = !running_.empty();
  running_.clear();
  // A heartbeat should not set an idle member spinning.
  return protocol_->Step() || (had_events && log.committed() != log.end());
}

std::chrono::milliseconds Driver::patience() const {
  return protocol_.has_value() ? protocol_->patience()
                               : std::chrono::milliseconds(1);
}

}  // namespace firmlog::replication
