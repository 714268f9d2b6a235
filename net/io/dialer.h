// Makes TCP connections to one address.

#ifndef FIRMLOG_NET_IO_DIALER_H_
#define FIRMLOG_NET_IO_DIALER_H_

#include <sys/socket.h>

#include <functional>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "net/io/loop.h"
#include "pmem/unique_fd.h"

namespace firmlog::net {

// It looks a name up at most once a second, and while a lookup is slow or fails
// it goes by the last answer. For its loop's thread.
class Dialer {
 public:
  using Done = std::function<void(absl::StatusOr<pmem::UniqueFd>)>;

  // `address` is HOST:PORT or [IPV6]:PORT. `done` must not destroy the dialer.
  Dialer(Loop& loop, const std::string& address, Done done);

  const std::string& host() const { return host_; }

  // Tries each of the host's addresses for 2 s, and then calls `done`. One at a
  // time.
  void Dial();

 private:
  struct Endpoint {
    sockaddr_storage address;
    socklen_t size;
  };
  using Endpoints = absl::StatusOr<std::vector<Endpoint>>;

  static Endpoints LookUp(const std::string& host, const std::string& port,
                          int flags);
  void OnTimer();
  void AwaitLookup();
  void TryNext();
  void OnConnected();
  void GiveUpOnThis(int error);

  Loop& loop_;
  std::string host_;
  std::string port_;
  const Done done_;
  Endpoints endpoints_;
  bool numeric_ = false;
  std::future<Endpoints> lookup_;
  std::optional<Millis> looked_up_at_;

  size_t next_ = 0;  // It starts with the endpoint that last worked.
  size_t tries_left_ = 0;
  absl::Status failure_;
  Event timed_out_ = Event::To<&Dialer::OnTimer>(this);
  Event connected_ = Event::To<&Dialer::OnConnected>(this);
  std::optional<Timer> timer_;
  pmem::UniqueFd socket_;
  std::optional<Watch> watch_;
};

}  // namespace firmlog::net

#endif  // FIRMLOG_NET_IO_DIALER_H_
