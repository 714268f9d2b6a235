#include "server/kafka/connection.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "net/io/address.h"
#include "server/kafka/calls/calls.h"
#include "server/kafka/exchange/bounds.h"

namespace firmlog::kafka {
namespace {

constexpr size_t kSizeBytes = sizeof(int32_t);
constexpr size_t kHeadBytes = kSizeBytes + sizeof(int16_t);
constexpr size_t kWriteBytes = size_t{512} << 10;
constexpr size_t kBytesInRound = size_t{2} << 20;
// It reads on behind a request that waits, to notice if its client leaves.
constexpr size_t kMaxWaitingFrames = 256;
constexpr net::Millis kCheckInterval{2000};

int16_t KeyOf(std::string_view frame) {
  return ByteReader(frame).Big<int16_t>();
}

Client NewClient(security::Guard& guard, int socket, Broker advertised) {
  const net::Endpoint local = net::LocalEndpoint(socket);
  if (advertised.port == 0) advertised.port = local.port;
  if (advertised.host.empty()) advertised.host = local.host;
  return {.host = net::RemoteEndpoint(socket).host,
          .reached = std::move(advertised),
          .caller = {guard, {}}};
}

}  // namespace

Connection::Connection(Host host, pmem::UniqueFd fd, const net::TlsContext* tls,
                       const Broker& advertised)
    : host_(std::move(host)),
      client_(NewClient(host_.commons.guard, fd.get(), advertised)),
      doorkeeper_(client_.caller),
      socket_(std::in_place, host_.loop, std::move(fd),
              tls != nullptr ? std::make_unique<net::TlsSession>(*tls, "")
                             : nullptr,
              ready_),
      opened_at_(host_.loop.now()),
      active_at_(opened_at_),
      keeps_advertised_host_(advertised.port != 0) {
  ++host_.commons.counters.connections;
  timer_.Start(kCheckInterval);
  socket_->Want(true, false);
}

Connection::~Connection() {
  --host_.commons.counters.connections;
  client_.seats->is_abandoned.store(true);
  host_.commons.held_bytes -= held_bytes_;
  host_.loop.Cancel(settle_);
}

void Connection::Stop() {
  is_stopping_ = true;
  InterruptAll();
  host_.loop.Defer(settle_);
}

void Connection::Close() {
  is_closed_ = true;
  Stop();
}

void Connection::Refuse(std::string_view why) {
  if (is_closed_) return;
  host_.warn(absl::StrFormat("closed a Kafka connection from %s: %s",
                             client_.host, std::string(why)));
  Close();
}

void Connection::InterruptAll() {
  for (Exchange& exchange : exchanges_) exchange.Interrupt();
}

void Connection::OnOrdered() {
  is_ordered_ = true;
  host_.loop.Defer(settle_);
}

void Connection::SendEarly(std::string_view bytes) {
  host_.loop.Defer(settle_);
  if (is_closed_) return;
  while (!bytes.empty() && output_.empty() && socket_->Flush()) {
    const std::string_view piece = bytes.substr(0, kWriteBytes);
    socket_->Send(piece);
    bytes.remove_prefix(piece.size());
  }
  Charge(bytes.size());
  Queue(std::string(bytes));
}

void Connection::OnAnswered(Exchange& exchange, const absl::Status& status) {
  Turn& turn = *std::ranges::find(turns_, &exchange, &Turn::exchange);
  turn.exchange = nullptr;
  turn.response = exchange.TakeResponse();
  Charge(turn.response.size());
  if (!status.ok()) {
    ++host_.commons.counters.malformed_requests;
    Refuse(
        absl::StrFormat("its %s request is malformed, or has over %d elements",
                        exchange.api().name, kMaxRequestElements));
  }
  if (turn.key == SaslAuthenticate::kApi.key) doorkeeper_ = client_.caller;
  host_.loop.Defer(settle_);
}

void Connection::OnEnded(Exchange& exchange) {
  exchanges_.erase(std::ranges::find(exchanges_, &exchange,
                                     [](Exchange& each) { return &each; }));
  host_.loop.Defer(settle_);
}

void Connection::Charge(size_t change) {
  const size_t before = std::exchange(held_bytes_, held_bytes_ + change);
  const size_t all = host_.commons.held_bytes += change;
  if (held_bytes_ <= before || is_closed_) return;
  if (!is_known_ && held_bytes_ > kMaxStrangerBytes)
    return Refuse("it has no rights, and asks for much");
  if (all + (held_bytes_ > kModestBytes ? kReservedBytes : 0) > kMaxHeldBytes) {
    host_.largest().Refuse("Kafka's clients hold all the memory that they may");
  }
}

void Connection::OnReady() {
  host_.loop.Defer(settle_);
  if (!socket_->readable() ||
      (socket_->in_handshake() && !host_.loop.TakeSlowStep()))
    return;
  const std::string_view bytes = socket_->Receive();
  if (bytes.empty()) return;
  active_at_ = host_.loop.now();
  if (!std::exchange(is_greeted_, true)) Greet();
  Frame(bytes);
}

void Connection::OnTick() {
  if (is_closed_) return;
  const net::Millis now = host_.loop.now();
  const bool is_amid = partial_bytes_ != 0 || !head_.empty() ||
                       !output_.empty() || !socket_->Flush();
  if (!turns_.empty()) active_at_ = now;
  const bool is_stranger = !is_known_ && !(is_greeted_ && IsKnown());
  if ((is_stranger && now - opened_at_ >= kStrangerLimit) ||
      now - active_at_ >= (is_amid ? kStallLimit : kIdleLimit))
    return Close();
  timer_.Start(kCheckInterval);
}

void Connection::Greet() {
  const net::TlsSession* const tls = socket_->tls();
  if (tls == nullptr) return;
  for (const std::string& name : tls->PeerNames())
    client_.credentials.identities.push_back(
        security::CertificateIdentity(name));
  doorkeeper_ = client_.caller =
      security::Caller(host_.commons.guard, client_.credentials);
  // The certificate is more likely to be for that than for an address.
  if (std::string name = tls->ServerName();
      !name.empty() && !keeps_advertised_host_)
    client_.reached.host = std::move(name);
}

void Connection::Frame(std::string_view bytes) {
  const auto take = [&bytes](size_t most) {
    const std::string_view taken = bytes.substr(0, most);
    bytes.remove_prefix(taken.size());
    return taken;
  };
  while (!bytes.empty() && !is_stopping_) {
    if (partial_bytes_ == 0) {
      head_ += take(kHeadBytes - head_.size());
      if (head_.size() < kSizeBytes || !AdmitsHead() ||
          head_.size() < kHeadBytes)
        return;
      partial_bytes_ = ByteReader(head_).Big<uint32_t>();
      partial_ = head_.substr(kSizeBytes);
      Charge(partial_.size());
      head_.clear();
      partial_.reserve(std::min(partial_bytes_, kModestBytes));
    }
    const std::string_view more = take(partial_bytes_ - partial_.size());
    partial_ += more;
    Charge(more.size());
    if (partial_.size() < partial_bytes_) return;
    frames_.push_back(std::exchange(partial_, {}));
    partial_bytes_ = 0;
  }
}

bool Connection::IsKnown() {
  if (!doorkeeper_.IsKnown()) return false;
  if (!std::exchange(is_known_, true)) host_.on_known();
  return true;
}

// Until its key has come, a request counts as key 0, which may be the longest.
bool Connection::AdmitsHead() {
  ByteReader reader(head_);
  const size_t size = reader.Big<uint32_t>();
  size_t most = reader.Big<int16_t>() == Produce::kApi.key
                    ? kMaxProduceBytes
                    : kMaxOtherRequestBytes;
  if (!IsKnown()) most = kMaxStrangerRequestBytes;
  if (size >= kHeadBytes - kSizeBytes && size <= most) return true;
  ++host_.commons.counters.malformed_requests;
  Refuse(head_[0] == net::kHandshakeRecord
             ? "it uses TLS, and this port does not"
             : absl::StrFormat(
                   "it sent a request of %d bytes, and the limit is %d", size,
                   most));
  return false;
}

bool Connection::MayBegin(const std::string& frame) const {
  if (is_stopping_ || exchanges_.size() >= kMaxOverlappingRequests)
    return false;
  if (turns_.empty()) return !client_.is_dismissed;
  return is_ordered_ && turns_.back().key == Produce::kApi.key &&
         KeyOf(frame) == Produce::kApi.key && held_bytes_ < kReadAheadBytes &&
         !client_.is_dismissed;
}

void Connection::Begin(std::string frame) {
  if (client_.login == Client::Login::kAwaitsBareToken)
    return TakeBareToken(frame);
  const int16_t key = KeyOf(frame);
  const auto version =
      ByteReader(std::string_view(frame).substr(sizeof(key))).Big<int16_t>();
  const Exchange::Service* const service = ServiceFor(key, version);
  if (service == nullptr) {
    ++host_.commons.counters.malformed_requests;
    return Refuse(absl::StrFormat(
        "the daemon has no version %d of the API with key %d", version, key));
  }
  if (client_.login == Client::Login::kAwaitsToken &&
      key != SaslAuthenticate::kApi.key)
    return Refuse("it did not finish its login");
  ++host_.commons.counters.requests[key];
  is_ordered_ = false;
  Exchange& exchange = exchanges_.emplace_back(
      Exchange::Setting{host_.commons, host_.loop, host_.gate, client_, *this},
      *service, std::move(frame));
  turns_.push_back({&exchange, key});
  if (!socket_->status().ok()) exchange.Interrupt();
  exchange.Start();
}

// After version 0 of the handshake, SASL's messages have a size and no header.
void Connection::TakeBareToken(std::string_view frame) {
  Charge(-frame.size());
  if (!LogIn(host_.commons.guard, client_, frame).ok()) return;
  doorkeeper_ = client_.caller;
  SendEarly(std::string(kSizeBytes, '\0'));
}

void Connection::Queue(std::string response) {
  if (response.empty()) return;
  if (!output_.empty() &&
      output_.back().size() + response.size() <= kWriteBytes) {
    output_.back() += response;
  } else {
    output_.push_back(std::move(response));
  }
}

// Returns whether it has sent everything.
bool Connection::Send() {
  while (!turns_.empty() && turns_.front().exchange == nullptr) {
    Queue(std::move(turns_.front().response));
    turns_.pop_front();
  }
  for (size_t bytes = 0; socket_->Flush();) {
    if (output_.empty()) return true;
    if (bytes >= kBytesInRound) break;
    active_at_ = host_.loop.now();
    const std::string_view piece =
        std::string_view(output_.front()).substr(sent_bytes_, kWriteBytes);
    socket_->Send(piece);
    bytes += piece.size();
    sent_bytes_ += piece.size();
    if (sent_bytes_ < output_.front().size()) continue;
    Charge(-std::exchange(sent_bytes_, 0));
    output_.pop_front();
  }
  return false;
}

void Connection::Settle() {
  const bool is_sent = !is_closed_ && Send();
  const bool begins = is_sent && !frames_.empty() && MayBegin(frames_.front());
  if (begins) {
    std::string frame = std::move(frames_.front());
    frames_.pop_front();
    Begin(std::move(frame));
  }
  if (!is_closed_) {
    // What a client sent before it left is still stored, as it may want no
    // answer.
    const absl::Status& status = socket_->status();
    if (!status.ok()) InterruptAll();
    if (absl::IsUnauthenticated(status))
      Refuse("TLS failed: " + std::string(status.message()));
    if (is_sent && turns_.empty() && output_.empty() &&
        (is_stopping_ || client_.is_dismissed ||
         (!status.ok() && frames_.empty())))
      Close();
    if (begins) host_.loop.Defer(settle_);
    socket_->Want(status.ok() && !is_stopping_ &&
                      (frames_.empty() || (frames_.size() < kMaxWaitingFrames &&
                                           held_bytes_ < kModestBytes)),
                  !is_sent);
  }
  if (!is_closed_) return;
  socket_.reset();
  // A copy, as the call destroys the original.
  if (exchanges_.empty()) std::function(host_.on_ended)();
}

}  // namespace firmlog::kafka
