#include "net/grpc/client_call.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace firmlog::net {

ClientCall::ClientCall(Loop& loop, Options options, Event& listener)
    : loop_(loop),
      options_(std::move(options)),
      listener_(listener),
      dialer_(loop, options_.address,
              std::bind_front(&ClientCall::OnDialed, this)) {}

void ClientCall::Start() {
  started_ = true;
  dialer_.Dial();
}

void ClientCall::OnDialed(absl::StatusOr<pmem::UniqueFd> socket) {
  loop_.Defer(listener_);
  failure_ = socket.status();
  if (!socket.ok()) return;
  connection_.emplace(
      loop_, *std::move(socket),
      options_.tls ? std::make_unique<TlsSession>(*options_.tls, dialer_.host())
                   : nullptr,
      Connection::Options{.patience = options_.patience});
  stream_ = connection_->Open(options_.address, options_.path);
  stream_->set_listener(&listener_);
}

std::optional<absl::Status> ClientCall::outcome() const {
  if (!failure_.ok()) return failure_;
  if (stream_ == nullptr || !stream_->ended()) return std::nullopt;
  if (const std::optional<Trailers>& end = stream_->headers().trailers) {
    return absl::Status(end->code, end->message);
  }
  const absl::Status& cause = connection_->cause();
  if (absl::IsUnauthenticated(cause)) {
    return absl::UnavailableError(
        absl::StrCat("the TLS handshake failed: ", cause.message()));
  }
  return absl::UnavailableError(cause.ok() ? "it ended the call without a word"
                                           : cause.message());
}

void ClientCall::Reset() {
  if (stream_ != nullptr) stream_->set_listener(nullptr);
  connection_.reset();
  stream_.reset();
  failure_ = absl::OkStatus();
  started_ = false;
}

}  // namespace firmlog::net
