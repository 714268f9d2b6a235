#include "server/cluster/peer_link.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "server/cluster/encoding.h"

namespace firmlog::cluster {
namespace {

// Twice what a leader has in flight.
constexpr size_t kMaxWaitingBytes = size_t{32} << 20;
// So that no more than 32,768 messages wait.
constexpr size_t kLeastMessageBytes = 1024;
constexpr std::chrono::milliseconds kConnectInterval{100};
constexpr std::chrono::seconds kLinkWarningInterval{30};

size_t WeightOf(const replication::Message& message) {
  const auto* const append = std::get_if<replication::Append>(&message.body);
  if (append == nullptr) return kLeastMessageBytes;
  return std::max(kLeastMessageBytes,
                  append->entries.size() +
                      append->history.size() * sizeof(engine::EpochStart));
}

// After a partition, a new connection is quicker than TCP's backed-off retries.
std::chrono::milliseconds LinkPatience(const Options& options) {
  return std::max<std::chrono::milliseconds>(
      std::chrono::ceil<std::chrono::milliseconds>(options.protocol.timeout),
      std::chrono::seconds(1));
}

}  // namespace

PeerLink::PeerLink(const Options& options, replication::Member to,
                   std::shared_ptr<const net::TlsContext> tls, net::Loop& loop)
    : options_(options),
      to_(std::move(to)),
      loop_(loop),
      call_(loop,
            {to_.peer_address, std::move(tls), kDeliverPath,
             LinkPatience(options)},
            advance_) {}

void PeerLink::Open() {
  wanted_.store(true);
  loop_.Post(advance_);
}

void PeerLink::Send(replication::Message message) {
  {
    const std::lock_guard lock(mutex_);
    if (waiting_bytes_ >= kMaxWaitingBytes) return;
    waiting_bytes_ += WeightOf(message);
    waiting_.push_back(std::move(message));
  }
  bool taken = false;
  loop_.TryBorrow([&] { taken = WriteWaiting(); });
  if (!taken) Open();
}

void PeerLink::Advance() {
  if (wanted_.exchange(false) && !call_.started()) {
    if (loop_.now() < connect_at_) return DropWaiting();
    connect_at_ = loop_.now() + kConnectInterval;
    call_.Start();
  }
  const std::optional<absl::Status> outcome = call_.outcome();
  if (!outcome.has_value()) {
    WriteWaiting();
    return;
  }
  if (loop_.now() >= warn_at_) {
    warn_at_ = loop_.now() + kLinkWarningInterval;
    options_.warn(absl::StrFormat("cannot reach %s at %s: %s", to_.name,
                                  to_.peer_address, outcome->message()));
  }
  call_.Reset();
  DropWaiting();
}

// Returns whether there is a stream. What does not fit goes once it has
// drained.
bool PeerLink::WriteWaiting() {
  net::Stream* const stream = call_.stream();
  if (stream == nullptr || !stream->open()) return false;
  for (;;) {
    std::unique_lock lock(mutex_);
    if (waiting_.empty() || !stream->Drained()) return true;
    peer::Packet packet;
    packet.set_group(options_.group);
    packet.set_addressee(to_.name);
    for (size_t bytes = 0; bytes < kFullPacketBytes && !waiting_.empty();
         waiting_.pop_front()) {
      const size_t weight = WeightOf(waiting_.front());
      bytes += weight;
      waiting_bytes_ -= weight;
      Enclose(std::move(waiting_.front()), *packet.add_envelopes());
    }
    lock.unlock();
    stream->Write(packet.SerializeAsString());
  }
}

void PeerLink::DropWaiting() {
  const std::lock_guard lock(mutex_);
  waiting_.clear();
  waiting_bytes_ = 0;
}

}  // namespace firmlog::cluster
