// Connection: its socket, its clock and its end.

#include "net/grpc/connection.h"

#include <nghttp2/nghttp2.h>

#include <algorithm>
#include <utility>

namespace firmlog::net {
namespace {

constexpr size_t kBytesInRound = size_t{1} << 20;
constexpr size_t kSmallWriteBytes = size_t{128} << 10;
// Every socket may keep a small write, with its last frame and TLS's overhead.
constexpr size_t kUncountedBytes = kSmallWriteBytes + (size_t{20} << 10);
// A peer that leaves this many frames waiting is not read until it takes some.
constexpr size_t kMaxWaitingFrames = 1024;
// Frames that do no work, such as pings and empty data, in one tick.
constexpr int kIdleFramesInTick = 1000;
constexpr Millis kLongestTick{5000};
constexpr Millis kLingerLimit{1000};

}  // namespace

Connection::Connection(Loop& loop, pmem::UniqueFd fd,
                       std::unique_ptr<TlsSession> tls, Options options)
    : loop_(loop),
      options_(std::move(options)),
      socket_(loop, std::move(fd), std::move(tls), ready_),
      may_send_(is_client()),
      heard_at_(loop.now()),
      frame_credit_(kIdleFramesInTick) {
  StartSession();
  if (is_client()) socket_.Greet();
  timer_.Start(std::min(kGreetingLimit, 2 * options_.patience));
  loop_.Defer(settle_);
}

Connection::~Connection() {
  Leave(Phase::kClosed, absl::CancelledError());
  Charge(-held_by_socket_);
  loop_.Cancel(settle_);
}

void Connection::Close(const absl::Status& cause) {
  Leave(Phase::kClosed, cause);
  loop_.Defer(settle_);
}

Millis Connection::tick_interval() const {
  return std::min(options_.patience / 4, kLongestTick);
}

void Connection::OnReady() {
  if (socket_.readable() && (!socket_.in_handshake() || loop_.TakeSlowStep())) {
    Receive();
  }
  loop_.Defer(settle_);
}

void Connection::Receive() {
  const std::string_view bytes = socket_.Receive();
  if (bytes.empty() || phase_ >= Phase::kLingering) return;
  heard_at_ = loop_.now();
  pinged_at_.reset();
  // Only now does a server know what its client speaks.
  may_send_ = true;
  Parse(bytes);
}

void Connection::OnTick() {
  // The silence may be this process's own, if it was stopped.
  if (phase_ == Phase::kGreeting || pinged_at_) Receive();
  loop_.Defer(settle_);
  if (phase_ == Phase::kGreeting) {
    return Close(socket_.in_handshake() && is_client()
                     ? absl::UnauthenticatedError("it timed out")
                     : absl::DeadlineExceededError("it did not greet in time"));
  }
  if (phase_ != Phase::kOpen) return Close(cause_);
  const Millis now = loop_.now();
  if (pinged_at_ && now - *pinged_at_ >= options_.patience) {
    return Close(absl::DeadlineExceededError("it did not answer a ping"));
  }
  if (!pinged_at_ && now - heard_at_ >= options_.patience) {
    pinged_at_ = now;
    Ping();
  }
  frame_credit_ = std::max(frame_credit_, kIdleFramesInTick);
  for (const auto& [id, stream] : streams_) stream->OnTick(tick_interval());
  timer_.Start(tick_interval());
}

// Returns whether it has sent all that it can.
bool Connection::Send() {
  const bool sent = SendFrames();
  const size_t kept = socket_.kept_bytes();
  const size_t held = kept > kUncountedBytes ? kept : 0;
  if (held != held_by_socket_)
    Charge(held - std::exchange(held_by_socket_, held));
  return sent;
}

bool Connection::SendFrames() {
  thread_local std::string frames;
  write_bytes_ = options_.pool->load() < kSpareBufferBytes ? kBytesInRound
                                                           : kSmallWriteBytes;
  for (size_t bytes = 0; socket_.Flush(); bytes += frames.size()) {
    if (phase_ >= Phase::kLingering || !may_send_ || socket_.in_handshake()) {
      return true;
    }
    if (bytes >= kBytesInRound) break;
    frames.clear();
    frames_ = &frames;
    const int result = nghttp2_session_send(session_.get());
    frames_ = nullptr;
    has_sent_ = true;
    if (result != 0) {
      Close(absl::InternalError(nghttp2_strerror(result)));
      return true;
    }
    socket_.Send(frames);
    if (frames.size() < write_bytes_) return socket_.Flush();
  }
  return false;
}

void Connection::SendSoon() {
  if (!loop_.borrowed() || !Send() || !socket_.status().ok() ||
      streams_.empty()) {
    loop_.Defer(settle_);
  }
}

bool Connection::Charge(size_t change) {
  held_bytes_ += change;
  const size_t reserved =
      held_bytes_ > kModestConnectionBytes ? kReservedPoolBytes : 0;
  return (*options_.pool += change) + reserved <= kMaxPoolBytes &&
         held_bytes_ <= kMaxConnectionBytes;
}

void Connection::Settle() {
  const bool sent = phase_ != Phase::kClosed && Send();
  if (!socket_.status().ok()) {
    Leave(socket_.ended() ? Phase::kClosed : Phase::kLingering,
          socket_.status());
  } else if (phase_ < Phase::kLingering &&
             nghttp2_session_want_read(session_.get()) == 0 &&
             nghttp2_session_want_write(session_.get()) == 0) {
    Leave(Phase::kLingering, absl::UnavailableError("it went away"));
  }
  if (phase_ == Phase::kClosed) {
    socket_.Want(false, false);
    loop_.Cancel(settle_);
    if (!options_.on_closed) return;
    // Copies, as the call may destroy the originals.
    return std::function(options_.on_closed)(absl::Status(cause_));
  }
  if (phase_ == Phase::kLingering && sent &&
      !std::exchange(ended_output_, true)) {
    socket_.EndOutput();
  }
  const bool clogged = !sent && (phase_ != Phase::kOpen ||
                                 nghttp2_session_get_outbound_queue_size(
                                     session_.get()) > kMaxWaitingFrames);
  socket_.Want(!clogged, !sent);
}

void Connection::Leave(Phase next, const absl::Status& cause) {
  if (phase_ >= next) return;
  cause_.Update(cause);
  phase_ = next;
  if (next == Phase::kLingering) timer_.Start(kLingerLimit);
  for (const auto& [id, stream] : std::exchange(streams_, {})) {
    stream->OnClosed();
  }
}

}  // namespace firmlog::net
