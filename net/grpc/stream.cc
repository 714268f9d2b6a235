#include "net/grpc/stream.h"

#define ZLIB_CONST
#include <arpa/inet.h>
#include <zlib.h>

#include <algorithm>
#include <new>
#include <utility>

#include "absl/strings/str_format.h"
#include "net/grpc/connection.h"
#include "pmem/bytes.h"
#include "pmem/check.h"

namespace firmlog::net {
namespace {

// Whether it is compressed, and its size.
constexpr size_t kPrefixBytes = 5;
constexpr size_t kFewPagesBytes = size_t{16} << 10;
// About what a stream and its call take, here and in nghttp2.
constexpr size_t kStreamBytes = 2048;
constexpr Millis kStallLimit{30'000};

void Release(std::string& buffer) { std::string().swap(buffer); }

// Reads gzip and deflate alike.
absl::StatusOr<std::string_view> Inflate(std::string_view packed,
                                         size_t max_bytes) {
  thread_local std::string plain;
  constexpr int kEitherHeader = 32;
  z_stream zlib{.next_in = reinterpret_cast<const Bytef*>(packed.data()),
                .avail_in = static_cast<uInt>(packed.size())};
  if (inflateInit2(&zlib, MAX_WBITS | kEitherHeader) != Z_OK) {
    throw std::bad_alloc();
  }
  int result = Z_OK;
  while (result == Z_OK && zlib.total_out <= max_bytes) {
    const size_t end =
        std::min<size_t>(max_bytes + 1, 2 * zlib.total_out + kFewPagesBytes);
    plain.resize(std::max(plain.size(), end));
    zlib.next_out = reinterpret_cast<Bytef*>(&plain[zlib.total_out]);
    zlib.avail_out = end - zlib.total_out;
    result = inflate(&zlib, Z_NO_FLUSH);
  }
  inflateEnd(&zlib);
  if (zlib.total_out > max_bytes) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "the request inflates to more than the limit of %d bytes", max_bytes));
  }
  if (result != Z_STREAM_END || zlib.avail_in != 0) {
    return absl::InternalError("a compressed message is damaged");
  }
  return std::string_view(plain.data(), zlib.total_out);
}

}  // namespace

Stream::Stream(Connection& connection)
    : connection_(&connection), loop_(connection.loop()) {}

size_t Stream::announced_bytes() const {
  if (unread().size() < kPrefixBytes) return 0;
  return ntohl(pmem::Load<uint32_t>(unread().data() + 1));
}

bool Stream::HasInput(size_t max_bytes) {
  if (input_ended_ || !open()) return true;
  const std::string_view input = unread();
  const size_t size = announced_bytes();
  if (size > max_bytes || input.size() >= kPrefixBytes + size) return true;
  OpenWindow(0);
  if (!starved_for_ && (input_is_due_ || !input.empty())) {
    starved_for_ = Millis(0);
  }
  if (input.empty() && input_.capacity() > kFewPagesBytes &&
      connection_->options_.pool->load() > kSpareBufferBytes) {
    Release(input_);
    taken_ = 0;
    Charge();
  }
  return false;
}

absl::StatusOr<std::string_view> Stream::Take(size_t max_bytes) {
  // A client has what came before the server's trailers.
  if (!open() && !headers_.trailers.has_value()) {
    return absl::CancelledError("the call has ended");
  }
  const std::string_view input = unread();
  if (input.empty()) return absl::OutOfRangeError("there is no more input");
  const size_t size = announced_bytes();
  if (size > max_bytes) {
    return absl::ResourceExhaustedError(absl::StrFormat(
        "the request has %d bytes, and the limit is %d", size, max_bytes));
  }
  if (input.size() < kPrefixBytes + size) {
    return absl::InternalError("the input ended within a message");
  }
  taken_ += kPrefixBytes + size;
  input_is_due_ = false;
  OpenWindow(unread().size());
  const std::string_view message = input.substr(kPrefixBytes, size);
  if (input[0] == 0) return message;
  if (input[0] != 1 || headers_.encoding == Headers::Encoding::kIdentity) {
    return absl::InternalError("a message's compression flag is wrong");
  }
  if (headers_.encoding == Headers::Encoding::kUnknown) {
    return absl::UnimplementedError("only gzip and deflate can be read");
  }
  return Inflate(message, max_bytes);
}

void Stream::LimitInput(size_t max_bytes, bool is_due) {
  max_unread_ = max_bytes + kPrefixBytes;
  input_is_due_ = is_due;
  EnforceLimit();
}

void Stream::EnforceLimit() {
  if (unread().size() <= max_unread_) return;
  if (announced_bytes() + kPrefixBytes <= max_unread_) {
    return Abort(absl::StatusCode::kResourceExhausted,
                 "the call has sent too much that is not answered yet");
  }
  // Take() has a better answer to one message that is too large, and needs only
  // its size.
  input_.resize(taken_ + kPrefixBytes);
  input_.shrink_to_fit();
  Charge();
}

void Stream::OpenWindow(size_t kept_bytes) {
  if (unacknowledged_ <= kept_bytes || closed()) return;
  connection_->Acknowledge(
      *this, std::exchange(unacknowledged_, kept_bytes) - kept_bytes);
}

void Stream::OnData(std::string_view bytes) {
  if (!open()) return;
  if (taken_ >= input_.size() / 2) input_.erase(0, std::exchange(taken_, 0));
  input_.append(bytes);
  unacknowledged_ += bytes.size();
  starved_for_.reset();
  Notify();
  EnforceLimit();
  ChargeOrAbort();
}

void Stream::OnInputEnded() {
  input_ended_ = true;
  starved_for_.reset();
  Notify();
}

void Stream::SendHeaders() {
  if (open()) StartSending();
}

void Stream::AddPrefix(size_t message_bytes) {
  FIRMLOG_CHECK(lent_[0].empty() && lent_[1].empty());
  if (sent_ >= output_.size() / 2) output_.erase(0, std::exchange(sent_, 0));
  output_ += '\0';
  output_ += pmem::BytesOf(htonl(message_bytes));
}

void Stream::Write(std::string_view message) {
  if (!open()) return;
  AddPrefix(message.size());
  output_ += message;
  // A short answer may say that a record was stored, and is worth its room.
  if (message.size() > kFewPagesBytes) {
    ChargeOrAbort();
  } else {
    Charge();
  }
  SendHeaders();
}

void Stream::Lend(std::string_view first, std::string_view second) {
  if (!open()) return;
  AddPrefix(first.size() + second.size());
  lent_ = {first, second};
  StartSending();
}

void Stream::StartSending() {
  if (!std::exchange(sent_headers_, true)) connection_->Respond(*this);
  connection_->Resume(*this);
}

void Stream::MoveOutput(size_t bytes, std::string& to) {
  const auto move = [&](std::string_view from) {
    from = from.substr(0, bytes);
    to += from;
    bytes -= from.size();
    return from.size();
  };
  sent_ += move(std::string_view(output_).substr(sent_));
  for (std::string_view& part : lent_) part.remove_prefix(move(part));
  if (unsent_bytes() != 0) return;
  if (output_.capacity() > kFewPagesBytes &&
      connection_->options_.pool->load() > kSpareBufferBytes) {
    Release(output_);
    sent_ = 0;
    Charge();
  }
  if (std::exchange(awaits_drain_, false)) Notify();
  if (ending_.has_value()) connection_->SendTrailers(*this);
}

bool Stream::Drained() {
  awaits_drain_ = unsent_bytes() != 0;
  return !awaits_drain_;
}

void Stream::Finish(Trailers trailers) {
  if (!open()) return;
  if (connection_->is_client()) return connection_->EndRequests(*this);
  ending_ = std::move(trailers);
  if (unsent_bytes() == 0) connection_->SendTrailers(*this);
}

void Stream::Abort(absl::StatusCode code, std::string message) {
  if (closed() || sent_trailers_) return;
  ending_ = {code, std::move(message)};
  DropBuffers();
  Notify();
  connection_->SendTrailers(*this);
}

void Stream::OnTick(Millis interval) {
  if (starved_for_) *starved_for_ += interval;
  if (open() && starved_for_ > kStallLimit) {
    return Abort(absl::StatusCode::kUnavailable,
                 "a message made no progress for 30 s");
  }
  if (unread().empty()) {
    Release(input_);
    taken_ = 0;
  }
  if (sent_ == output_.size()) {
    Release(output_);
    sent_ = 0;
  }
  Charge();
}

void Stream::DropBuffers() {
  Release(input_);
  Release(output_);
  taken_ = sent_ = 0;
  lent_ = {};
  Charge();
}

// Returns false if it has grown, and past a bound.
bool Stream::Charge() {
  const size_t buffers = input_.capacity() + output_.capacity();
  const size_t bytes = own_bytes_ + (buffers > kFewPagesBytes ? buffers : 0);
  if (bytes == charged_bytes_) return true;
  const size_t before = std::exchange(charged_bytes_, bytes);
  return connection_->Charge(bytes - before) || bytes < before;
}

void Stream::ChargeOrAbort() {
  if (Charge()) return;
  // Clients resume after this code, and take no outcome from it.
  Abort(absl::StatusCode::kUnavailable,
        "too many bytes of messages are under way");
}

bool Stream::ChargeForItself() {
  own_bytes_ = kStreamBytes + std::min(headers_.bytes, kMaxHeaderBytes);
  return Charge();
}

void Stream::OnClosed() {
  // A client still takes what came before the trailers.
  const bool keeps_input = connection_->is_client() && input_ended_;
  std::string input = keeps_input ? std::string(unread()) : "";
  if (!keeps_input) headers_.trailers.reset();
  own_bytes_ = 0;
  DropBuffers();
  input_ = std::move(input);
  connection_ = nullptr;
  Notify();
}

void Stream::Notify() {
  if (listener_ != nullptr) loop_.Defer(*listener_);
}

}  // namespace firmlog::net
