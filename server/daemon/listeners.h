// The daemon's listening sockets. They are claimed before the store is touched.

#ifndef FIRMLOG_SERVER_DAEMON_LISTENERS_H_
#define FIRMLOG_SERVER_DAEMON_LISTENERS_H_

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "pmem/unique_fd.h"

namespace firmlog::server {

struct HostPort {
  std::string host;
  uint16_t port = 0;
};

// "HOST:PORT" or "[IPV6]:PORT".
absl::StatusOr<HostPort> ParseHostPort(const std::string& text);
std::string FormatHostPort(const HostPort& where);

bool IsWildcard(std::string_view host);
// Whether others could be told to connect there.
absl::Status CheckReachable(const std::string& address);

struct TcpListener {
  pmem::UniqueFd socket;
  std::string address;  // Numeric, with the port that it really has.
  bool loopback = false;
};

// One non-blocking listener for each address that the host has here.
absl::StatusOr<std::vector<TcpListener>> ListenOnTcp(const HostPort& where);

// These three open no listener.

// Fails as ListenOnTcp() would, but for a port that is in use.
absl::Status CheckCouldListenOnTcp(const HostPort& where);
// Whether the host has an address other than loopback. False for a name that
// does not resolve.
bool IsBeyondLoopback(const HostPort& where);
// Whether a listener on one would keep out a listener on the other.
bool AddressesClash(const HostPort& one, const HostPort& other);

absl::Status CheckSocketPath(const std::string& path);
// Non-blocking. If it is not valid, errno says why.
pmem::UniqueFd ConnectToUnix(const std::string& path);

// A non-blocking listener, with mode 0600, or 0660 if it has a group. It holds
// a lock on PATH.lock, so that it replaces only a dead daemon's socket, and
// removes both at its end.
class UnixListener {
 public:
  static absl::StatusOr<std::unique_ptr<UnixListener>> Listen(
      const std::string& path, std::optional<gid_t> group);
  // On DefaultSocketPath(), whose directory it makes if need be.
  static absl::StatusOr<std::unique_ptr<UnixListener>> ListenOnDefault(
      std::optional<gid_t> group);
  // Fails as Listen() would, but for a socket that is in use. Changes nothing.
  static absl::Status CheckCouldListen(const std::string& path);
  ~UnixListener();

  int socket() const { return socket_.get(); }
  const std::string& path() const { return path_; }

 private:
  explicit UnixListener(std::string path) : path_(std::move(path)) {}

  absl::Status Lock();
  absl::Status RemoveDeadSocket();
  absl::Status Bind(std::optional<gid_t> group);
  std::string lock_path() const { return path_ + ".lock"; }

  const std::string path_;
  pmem::UniqueFd lock_;    // Valid once the lock is held.
  pmem::UniqueFd socket_;  // Valid once the path is ours.
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_LISTENERS_H_
