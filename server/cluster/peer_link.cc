#include "server/cluster/peer_link.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "server/cluster/channels.h"
#include "server/cluster/encoding.h"

namespace firmlog::cluster {
namespace {

// Twice what a leader has in flight.
constexpr size_t kMaxWaitingBytes = size_t{32} << 20;
// So that no more than 32,768 messages wait.
constexpr size_t kLeastMessageBytes = 1024;
constexpr std::chrono::milliseconds kConnectInterval{20};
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
                   grpc::CompletionQueue& queue)
    : options_(options),
      to_(std::move(to)),
      queue_(queue),
      stub_(peer::Peer::NewStub(OpenChannel(to_.peer_address, options.peer_tls,
                                            LinkPatience(options)))) {}

void PeerLink::Open() {
  const std::lock_guard lock(mutex_);
  if (!closed_ && stream_ == nullptr) Connect();
}

void PeerLink::Send(replication::Message message) {
  const std::lock_guard lock(mutex_);
  if (closed_ || waiting_bytes_ >= kMaxWaitingBytes) return;
  if (stream_ == nullptr) {
    if (Clock::now() < connect_at_) return;
    connect_at_ = Clock::now() + kConnectInterval;
    Connect();
  }
  waiting_bytes_ += WeightOf(message);
  waiting_.push_back(std::move(message));
  Advance();
}

void PeerLink::Connect() {
  stream_ = std::make_unique<Stream>();
  stream_->writer = stub_->AsyncDeliver(&stream_->context, &stream_->response,
                                        &queue_, &written_);
  // Asked for at once, so that a peer's death is known before the next write.
  stream_->writer->Finish(&stream_->status, &finished_);
}

void PeerLink::Advance() {
  if (stream_->writing) return;
  if (stream_->finished) {
    stream_.reset();
    waiting_.clear();
    waiting_bytes_ = 0;
    return;
  }
  if (stream_->broken || waiting_.empty()) return;
  peer::Packet packet;
  packet.set_group(options_.group);
  for (size_t bytes = 0; bytes < kFullPacketBytes && !waiting_.empty();
       waiting_.pop_front()) {
    const size_t weight = WeightOf(waiting_.front());
    bytes += weight;
    waiting_bytes_ -= weight;
    Enclose(std::move(waiting_.front()), *packet.add_envelopes());
  }
  stream_->writing = true;
  stream_->writer->Write(packet, &written_);
}

void PeerLink::OnWritten(bool ok) {
  const std::lock_guard lock(mutex_);
  stream_->writing = false;
  stream_->broken |= !ok;
  Advance();
}

void PeerLink::OnFinished() {
  const std::lock_guard lock(mutex_);
  if (!closed_ && Clock::now() >= warn_at_) {
    warn_at_ = Clock::now() + kLinkWarningInterval;
    options_.warn(absl::StrFormat("cannot reach %s at %s: %s", to_.name,
                                  to_.peer_address,
                                  stream_->status.error_message()));
  }
  stream_->finished = true;
  Advance();
}

void PeerLink::Close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  if (stream_ == nullptr) return;
  stream_->broken = true;
  stream_->context.TryCancel();
}

}  // namespace firmlog::cluster
