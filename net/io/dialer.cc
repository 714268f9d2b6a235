#include "net/io/dialer.h"

#include <netdb.h>

#include <cerrno>
#include <cstring>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"

namespace firmlog::net {
namespace {

constexpr Millis kConnectTimeout{2000};
constexpr Millis kLookupInterval{1000};
constexpr Millis kLookupPoll{2};
// How long a fresh answer is awaited, when there is an old one.
constexpr Millis kLookupPatience{50};
constexpr Millis kLookupTimeout{10'000};

}  // namespace

Dialer::Dialer(Loop& loop, const std::string& address, Done done)
    : loop_(loop),
      host_(address.substr(0, address.rfind(':'))),
      port_(address.substr(address.rfind(':') + 1)),
      done_(std::move(done)) {
  if (host_.starts_with('[')) host_ = host_.substr(1, host_.size() - 2);
  endpoints_ = LookUp(host_, port_, AI_NUMERICHOST);
  numeric_ = endpoints_.ok();
  if (!numeric_) endpoints_ = absl::UnavailableError("its lookup timed out");
}

Dialer::Endpoints Dialer::LookUp(const std::string& host,
                                 const std::string& port, int flags) {
  const addrinfo hints{.ai_flags = flags | AI_NUMERICSERV,
                       .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), port.c_str(), &hints, &found);
      error != 0) {
    return absl::UnavailableError(
        absl::StrCat("its lookup failed: ", gai_strerror(error)));
  }
  std::vector<Endpoint> all;
  for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
    Endpoint& endpoint = all.emplace_back();
    endpoint.size = each->ai_addrlen;
    std::memcpy(&endpoint.address, each->ai_addr, endpoint.size);
  }
  freeaddrinfo(found);
  return all;
}

void Dialer::Dial() {
  timer_.emplace(loop_, timed_out_);
  if (!numeric_ && !lookup_.valid() &&
      (!looked_up_at_ || loop_.now() - *looked_up_at_ >= kLookupInterval)) {
    // Not on libuv's threads: the loop's end, and the process's, wait for them.
    std::packaged_task<Endpoints()> task(
        [host = host_, port = port_] { return LookUp(host, port, 0); });
    lookup_ = task.get_future();
    looked_up_at_ = loop_.now();
    std::thread(std::move(task)).detach();
  }
  AwaitLookup();
}

void Dialer::OnTimer() { watch_ ? GiveUpOnThis(ETIMEDOUT) : AwaitLookup(); }

void Dialer::AwaitLookup() {
  if (lookup_.valid()) {
    if (lookup_.wait_for(Millis(0)) == std::future_status::ready) {
      Endpoints found = lookup_.get();
      if (found.ok() || !endpoints_.ok()) endpoints_ = std::move(found);
    } else if (loop_.now() - *looked_up_at_ <
               (endpoints_.ok() ? kLookupPatience : kLookupTimeout)) {
      return timer_->Start(kLookupPoll);
    }
  }
  failure_ = endpoints_.status();
  tries_left_ = endpoints_.ok() ? endpoints_->size() : 0;
  TryNext();
}

void Dialer::TryNext() {
  if (tries_left_ == 0) {
    timer_.reset();
    return done_(failure_);
  }
  --tries_left_;
  const Endpoint& to = (*endpoints_)[next_ % endpoints_->size()];
  socket_ = pmem::UniqueFd(socket(
      to.address.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket_.valid() ||
      (connect(socket_.get(), reinterpret_cast<const sockaddr*>(&to.address),
               to.size) != 0 &&
       errno != EINPROGRESS)) {
    return GiveUpOnThis(errno);
  }
  watch_.emplace(loop_, socket_.get(), connected_).Want(false, true);
  timer_->Start(kConnectTimeout);
}

void Dialer::OnConnected() {
  int error = 0;
  socklen_t size = sizeof(error);
  getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &error, &size);
  if (error != 0) return GiveUpOnThis(error);
  watch_.reset();
  timer_.reset();
  done_(std::move(socket_));
}

void Dialer::GiveUpOnThis(int error) {
  failure_ = absl::UnavailableError(std::generic_category().message(error));
  watch_.reset();
  socket_ = {};
  ++next_;
  TryNext();
}

}  // namespace firmlog::net
