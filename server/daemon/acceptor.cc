#include "server/daemon/acceptor.h"

#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "absl/strings/str_format.h"
#include "common/ring_layout.h"
#include "firmlog/error.h"

namespace firmlog::server {
namespace {

constexpr std::chrono::seconds kGreetingTimeout{10};
// Connections past the bound that are kept, briefly, to be told so.
constexpr int kMaxExcessNewcomers = 4;
constexpr std::chrono::seconds kExcessGreetingTimeout{1};
constexpr std::string_view kHttp2Greeting = "PRI * HTTP/2.0";
static_assert(kHttp2Greeting.size() <= sizeof(ring::Hello));

bool WatchInput(const pmem::UniqueFd& set, int fd, uint32_t more_events = 0) {
  epoll_event event{.events = EPOLLIN | more_events, .data = {.fd = fd}};
  return epoll_ctl(set.get(), EPOLL_CTL_ADD, fd, &event) == 0;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Acceptor>> Acceptor::Start(Wiring wiring) {
  std::vector<int> inputs;
  inputs.reserve(wiring.tcp_listeners.size());
  for (const auto& [listener, adopt] : wiring.tcp_listeners)
    inputs.push_back(listener);
  if (wiring.unix_listener >= 0) inputs.push_back(wiring.unix_listener);
  std::unique_ptr<Acceptor> acceptor(new Acceptor(std::move(wiring)));
  inputs.push_back(acceptor->stop_.get());
  for (const int fd : inputs) {
    if (!WatchInput(acceptor->events_, fd)) {
      return absl::ErrnoToStatus(errno, "cannot watch for connections");
    }
  }
  acceptor->thread_ = std::thread(&Acceptor::Run, acceptor.get());
  return acceptor;
}

Acceptor::Acceptor(Wiring wiring)
    : wiring_(std::move(wiring)),
      events_(epoll_create1(EPOLL_CLOEXEC)),
      stop_(eventfd(0, EFD_CLOEXEC)) {}

Acceptor::~Acceptor() {
  if (!thread_.joinable()) return;
  eventfd_write(stop_.get(), 1);
  thread_.join();
}

void Acceptor::Run() {
  pthread_setname_np(pthread_self(), "acceptor");
  while (true) {
    epoll_event event{};
    if (epoll_wait(events_.get(), &event, 1, newcomers_.empty() ? -1 : 1000) ==
        1) {
      const int fd = event.data.fd;
      if (fd == stop_.get()) return;
      if (!newcomers_.contains(fd)) {
        Accept(fd);
      } else if ((event.events & EPOLLRDHUP) != 0) {
        newcomers_.erase(fd);
      } else {
        Route(fd);
      }
    }
    std::erase_if(newcomers_, [now = Clock::now()](const auto& entry) {
      return entry.second.deadline < now;
    });
  }
}

void Acceptor::Accept(int listener) {
  pmem::UniqueFd socket(
      accept4(listener, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  const int fd = socket.get();
  if (!socket.valid()) {
    if (errno == EAGAIN || errno == ECONNABORTED) return;
    Warn(absl::StrFormat("cannot accept a connection: %s",
                         std::strerror(errno)));
    // The connection is still waiting, and would make this thread spin.
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  } else if (fd > wiring_.max_connection_fd) {
    Warn(
        absl::StrFormat("refused a connection: %d files are open; raise the "
                        "limit on open files",
                        fd));
    if (listener == wiring_.unix_listener &&
        fd <= wiring_.max_connection_fd + kMaxExcessNewcomers) {
      AwaitGreeting(std::move(socket), kExcessGreetingTimeout);
    }
  } else if (listener != wiring_.unix_listener) {
    const Adopt& adopt = wiring_.tcp_listeners.at(listener);
    if (!adopt) return;
    const absl::Status status = adopt(std::move(socket));
    if (!status.ok() && !absl::IsCancelled(status)) {
      Warn("refused a connection: " + std::string(status.message()));
    }
  } else {
    AwaitGreeting(std::move(socket), kGreetingTimeout);
  }
}

void Acceptor::AwaitGreeting(pmem::UniqueFd socket, Clock::duration patience) {
  if (wiring_.grpc == nullptr) return;
  const int fd = socket.get();
  if (!WatchInput(events_, fd, EPOLLRDHUP | EPOLLET)) {
    return Warn(
        absl::StrFormat("cannot watch a connection: %s", std::strerror(errno)));
  }
  newcomers_[fd] = {std::move(socket), Clock::now() + patience};
}

void Acceptor::Route(int socket) {
  std::array<char, sizeof(ring::Hello)> bytes{};
  if (recv(socket, bytes.data(), bytes.size(), MSG_PEEK) != std::ssize(bytes))
    return;
  epoll_ctl(events_.get(), EPOLL_CTL_DEL, socket, nullptr);
  pmem::UniqueFd owned = std::move(newcomers_.extract(socket).mapped().socket);
  absl::Status status;
  if (socket > wiring_.max_connection_fd) {
    status = Refusal(Reason::kUnavailable,
                     "the daemon is at its limit on open files");
  }
  if (std::string_view(bytes.data(), bytes.size())
          .starts_with(kHttp2Greeting)) {
    if (status.ok()) wiring_.grpc->AdoptUnix(std::move(owned));
    return;
  }
  status = wiring_.rings->Attach(std::move(owned), status);
  if (!status.ok()) Warn(std::string(status.message()));
}

void Acceptor::Warn(std::string_view message) {
  if (Clock::now() < next_warning_) return;
  next_warning_ = Clock::now() + std::chrono::seconds(1);
  wiring_.warn(message);
}

}  // namespace firmlog::server
