#include "net/io/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace firmlog::net {
namespace {

// The most that one socket brings in a round.
constexpr size_t kReceiveBytes = size_t{256} << 10;

std::string& EmptyCipherBuffer() {
  thread_local std::string buffer;
  buffer.clear();
  return buffer;
}

bool IsPassing(int error) { return error == EAGAIN || error == EINTR; }

absl::Status Broken(int error) {
  return absl::UnavailableError(std::generic_category().message(error));
}

}  // namespace

Socket::Socket(Loop& loop, pmem::UniqueFd fd, std::unique_ptr<TlsSession> tls,
               Event& ready)
    : fd_(std::move(fd)), watch_(loop, fd_.get(), ready), tls_(std::move(tls)) {
  const int on = 1;
  setsockopt(fd_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
}

void Socket::Greet() {
  begun_ = true;
  if (tls_ != nullptr) Decrypt({});
}

std::string_view Socket::Receive() {
  thread_local const auto buffer =
      std::make_unique_for_overwrite<char[]>(kReceiveBytes);
  const ssize_t size = recv(fd_.get(), buffer.get(), kReceiveBytes, 0);
  if (size == 0 && status_.ok()) may_be_half_open_ = true;
  if (size == 0) End(absl::UnavailableError("it closed the connection"));
  if (size < 0 && !IsPassing(errno)) End(Broken(errno));
  if (size <= 0 || !status_.ok()) return {};
  if (!std::exchange(begun_, true) && tls_ != nullptr &&
      buffer[0] != kHandshakeRecord) {
    // A Kafka client, which starts with a size, would take the text for one.
    if (buffer[0] != 0) Write(kNeedsTls);
    status_ = absl::UnauthenticatedError("it does not use TLS");
    return {};
  }
  const std::string_view bytes(buffer.get(), size);
  return tls_ == nullptr ? bytes : Decrypt(bytes);
}

std::string_view Socket::Decrypt(std::string_view bytes) {
  std::string& reply = EmptyCipherBuffer();
  const absl::StatusOr<std::string_view> plain = tls_->Decrypt(bytes, reply);
  status_.Update(plain.status());
  Write(reply);
  return plain.value_or(std::string_view());
}

void Socket::Send(std::string_view bytes) {
  if (bytes.empty() || (!status_.ok() && !may_be_half_open_)) return;
  if (tls_ == nullptr) return Write(bytes);
  std::string& encrypted = EmptyCipherBuffer();
  status_.Update(tls_->Encrypt(bytes, encrypted));
  Write(encrypted);
}

void Socket::Write(std::string_view bytes) {
  if (bytes.empty()) return;
  if (kept_.empty()) bytes.remove_prefix(WriteSome(bytes));
  kept_.append(bytes);
}

bool Socket::Flush() {
  if (kept_.empty()) return true;
  kept_.erase(0, WriteSome(kept_));
  if (kept_.empty()) kept_.shrink_to_fit();
  return kept_.empty();
}

size_t Socket::WriteSome(std::string_view bytes) {
  const ssize_t sent =
      send(fd_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  if (sent >= 0) return sent;
  if (IsPassing(errno)) return 0;
  End(Broken(errno));
  return bytes.size();
}

void Socket::EndOutput() {
  if (tls_ != nullptr && status_.ok()) {
    std::string& notice = EmptyCipherBuffer();
    tls_->Close(notice);
    WriteSome(notice);
  }
  shutdown(fd_.get(), SHUT_WR);
}

void Socket::End(const absl::Status& cause) {
  // A client that dislikes a certificate may just hang up.
  const bool gave_up = in_handshake() && begun_;
  status_.Update(gave_up ? absl::UnauthenticatedError(cause.message()) : cause);
  ended_ = true;
}

}  // namespace firmlog::net
