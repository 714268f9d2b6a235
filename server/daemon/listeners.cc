#include "server/daemon/listeners.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "firmlog/limits.h"
#include "firmlog/names.h"
#include "firmlog/socket_path.h"
#include "pmem/check.h"

namespace firmlog::server {
namespace {

constexpr int kStreamType = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;

absl::Status CannotListen(std::string_view where, std::string_view cause) {
  return absl::UnavailableError(
      absl::StrFormat("cannot listen on %s: %s", Quote(where), cause));
}

bool TurnOn(const pmem::UniqueFd& socket, int level, int option) {
  const int on = 1;
  return setsockopt(socket.get(), level, option, &on, sizeof(on)) == 0;
}

std::string JoinHostPort(const std::string& host, const std::string& port) {
  const bool ipv6 = host.find(':') != std::string::npos;
  return (ipv6 ? "[" + host + "]" : host) + ":" + port;
}

bool IsLoopbackAddress(std::string_view numeric) {
  return numeric.starts_with("127.") || numeric == "::1";
}

TcpListener DescribeListener(pmem::UniqueFd socket) {
  sockaddr_storage storage{};
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof(storage);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getsockname(socket.get(), address, &size);
  getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  const std::string numeric = host.data();
  return {std::move(socket), JoinHostPort(numeric, port.data()),
          IsLoopbackAddress(numeric)};
}

sockaddr_un UnixAddress(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, kMaxSocketPathBytes);
  return address;
}

// Numeric. Empty for a name that does not resolve.
std::vector<std::string> AddressesOf(const HostPort& where) {
  addrinfo* first = nullptr;
  if (getaddrinfo(where.host.c_str(), nullptr, nullptr, &first) != 0) return {};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first,
                                                             freeaddrinfo);
  std::vector<std::string> addresses;
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
    std::array<char, NI_MAXHOST> host{};
    getnameinfo(each->ai_addr, each->ai_addrlen, host.data(), host.size(),
                nullptr, 0, NI_NUMERICHOST);
    addresses.emplace_back(host.data());
  }
  return addresses;
}

bool CoversAddress(const std::string& wider, const std::string& other) {
  return wider == other || wider == "::" ||
         (wider == "0.0.0.0" && other.find(':') == std::string::npos);
}

// A `trial` only binds, and does not mind a port that is in use.
absl::StatusOr<std::vector<TcpListener>> BindTcp(const HostPort& where,
                                                 bool trial) {
  const std::string port = std::to_string(where.port);
  const std::string name = JoinHostPort(where.host, port);
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error =
          getaddrinfo(where.host.c_str(), port.c_str(), &hints, &first)) {
    return CannotListen(name, gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first,
                                                             freeaddrinfo);

  std::vector<TcpListener> listeners;
  std::vector<std::string_view> tried;  // A hosts file may list one twice.
  int error = 0;
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next) {
    const std::string_view bytes(reinterpret_cast<char*>(each->ai_addr),
                                 each->ai_addrlen);
    if (std::ranges::count(tried, bytes) > 0) continue;
    tried.push_back(bytes);
    // SO_REUSEADDR allows a quick restart. SO_REUSEPORT would let two daemons
    // share the port. Connections inherit TCP_NODELAY.
    pmem::UniqueFd listener(socket(each->ai_family, kStreamType, 0));
    if (listener.valid() && TurnOn(listener, SOL_SOCKET, SO_REUSEADDR) &&
        TurnOn(listener, IPPROTO_TCP, TCP_NODELAY) &&
        (bind(listener.get(), each->ai_addr, each->ai_addrlen) == 0
             ? trial || listen(listener.get(), SOMAXCONN) == 0
             : trial && errno == EADDRINUSE)) {
      listeners.push_back(DescribeListener(std::move(listener)));
      continue;
    }
    error = errno;
    // "localhost" may name ::1 on a host without IPv6.
    if (error != EAFNOSUPPORT && error != EADDRNOTAVAIL) {
      return CannotListen(name, std::strerror(error));
    }
  }
  if (listeners.empty()) return CannotListen(name, std::strerror(error));
  return listeners;
}

}  // namespace

absl::StatusOr<HostPort> ParseHostPort(const std::string& text) {
  const size_t colon = text.rfind(':');
  std::string host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);
  uint32_t port = 0;
  // The resolver would take "*" for loopback.
  const bool plain = std::ranges::all_of(host, [](unsigned char c) {
    return absl::ascii_isalnum(c) || std::strchr(".-_:%", c) != nullptr;
  });
  if (colon == std::string::npos || host.empty() || !plain ||
      (!bracketed && host.find(':') != std::string::npos) ||
      !absl::SimpleAtoi(text.substr(colon + 1), &port) || port > UINT16_MAX) {
    return absl::InvalidArgumentError(
        Quote(text) +
        " is not HOST:PORT, such as 127.0.0.1:7420 or [::1]:7420");
  }
  return HostPort{host, static_cast<uint16_t>(port)};
}

std::string FormatHostPort(const HostPort& where) {
  return JoinHostPort(where.host, std::to_string(where.port));
}

absl::StatusOr<std::vector<TcpListener>> ListenOnTcp(const HostPort& where) {
  return BindTcp(where, /*trial=*/false);
}

bool IsWildcard(std::string_view host) {
  return host == "0.0.0.0" || host == "::";
}

absl::Status CheckReachable(const std::string& address) {
  FIRMLOG_ASSIGN_OR_RETURN(const HostPort where, ParseHostPort(address));
  if (where.host.find('%') != std::string::npos || where.port == 0 ||
      IsWildcard(where.host) || address.size() > kMaxAddressBytes) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%s is not a HOST:PORT of at most %d bytes that others "
                        "can connect to",
                        Quote(address), kMaxAddressBytes));
  }
  return absl::OkStatus();
}

absl::Status CheckCouldListenOnTcp(const HostPort& where) {
  return BindTcp(where, /*trial=*/true).status();
}

bool IsBeyondLoopback(const HostPort& where) {
  return !std::ranges::all_of(AddressesOf(where), IsLoopbackAddress);
}

bool AddressesClash(const HostPort& one, const HostPort& other) {
  if (one.port != other.port || one.port == 0) return false;
  for (const std::string& left : AddressesOf(one)) {
    for (const std::string& right : AddressesOf(other)) {
      if (CoversAddress(left, right) || CoversAddress(right, left)) return true;
    }
  }
  return false;
}

absl::Status CheckSocketPath(const std::string& path) {
  if (path.size() <= kMaxSocketPathBytes) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "%s has %d bytes, and the limit for a socket's path is %d", Quote(path),
      path.size(), kMaxSocketPathBytes));
}

pmem::UniqueFd ConnectToUnix(const std::string& path) {
  pmem::UniqueFd connected(socket(AF_UNIX, kStreamType, 0));
  const sockaddr_un address = UnixAddress(path);
  if (connect(connected.get(), reinterpret_cast<const sockaddr*>(&address),
              sizeof(address)) != 0) {
    return {};
  }
  return connected;
}

absl::StatusOr<std::unique_ptr<UnixListener>> UnixListener::Listen(
    const std::string& path, std::optional<gid_t> group) {
  FIRMLOG_RETURN_IF_ERROR(CheckSocketPath(path));
  std::unique_ptr<UnixListener> listener(new UnixListener(path));
  FIRMLOG_RETURN_IF_ERROR(listener->Lock());
  FIRMLOG_RETURN_IF_ERROR(listener->RemoveDeadSocket());
  FIRMLOG_RETURN_IF_ERROR(listener->Bind(group));
  return listener;
}

absl::StatusOr<std::unique_ptr<UnixListener>> UnixListener::ListenOnDefault(
    std::optional<gid_t> group) {
  const std::string path = DefaultSocketPath();
  const std::string directory = path.substr(0, path.rfind('/'));
  // Anybody may look, so that a refused client can name the socket's group.
  constexpr mode_t kMode = 0755;
  if (geteuid() == 0) mkdir("/run", kMode);  // An empty root has none.
  if (mkdir(directory.c_str(), kMode) == 0) {
    chmod(directory.c_str(), kMode);
  } else if (errno != EEXIST) {
    return CannotListen(path, std::strerror(errno));
  }
  if (DefaultSocketDirectoryIsForeign()) {
    return CannotListen(path, "its directory is not this user's");
  }
  return Listen(path, group);
}

absl::Status UnixListener::CheckCouldListen(const std::string& path) {
  const size_t slash = path.rfind('/');
  const std::string directory =
      slash == std::string::npos ? "." : path.substr(0, slash + 1);
  if (faccessat(AT_FDCWD, directory.c_str(), W_OK | X_OK, AT_EACCESS) != 0) {
    return CannotListen(path, std::strerror(errno));
  }
  struct stat info = {};
  return lstat(path.c_str(), &info) != 0 || S_ISSOCK(info.st_mode)
             ? absl::OkStatus()
             : CannotListen(path, "it exists and is not a socket");
}

UnixListener::~UnixListener() {
  if (socket_.valid()) unlink(path_.c_str());
  if (lock_.valid()) unlink(lock_path().c_str());
}

absl::Status UnixListener::Lock() {
  // Tries again if the file's last holder removed it just after it was opened.
  while (!lock_.valid()) {
    pmem::UniqueFd file(open(lock_path().c_str(),
                             O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
    struct stat info = {};
    if (!file.valid() || flock(file.get(), LOCK_EX | LOCK_NB) != 0 ||
        fstat(file.get(), &info) != 0) {
      return CannotListen(path_, errno == EWOULDBLOCK
                                     ? "another firmlogd is using it"
                                     : std::strerror(errno));
    }
    if (info.st_nlink > 0) lock_ = std::move(file);
  }
  return absl::OkStatus();
}

absl::Status UnixListener::RemoveDeadSocket() {
  struct stat info = {};
  if (lstat(path_.c_str(), &info) != 0) return absl::OkStatus();
  if (!S_ISSOCK(info.st_mode))
    return CannotListen(path_, "it exists and is not a socket");
  if (ConnectToUnix(path_).valid()) {
    return CannotListen(path_, "another program is listening on it");
  }
  if (errno != ECONNREFUSED || unlink(path_.c_str()) != 0) {
    return CannotListen(path_, std::strerror(errno));
  }
  return absl::OkStatus();
}

absl::Status UnixListener::Bind(std::optional<gid_t> group) {
  pmem::UniqueFd bound(::socket(AF_UNIX, kStreamType, 0));
  const sockaddr_un address = UnixAddress(path_);
  if (bind(bound.get(), reinterpret_cast<const sockaddr*>(&address),
           sizeof(address)) != 0) {
    return CannotListen(path_, std::strerror(errno));
  }
  socket_ = std::move(bound);
  // Nobody can connect before listen(), whatever mode the file began with.
  if ((group && chown(path_.c_str(), static_cast<uid_t>(-1), *group) != 0) ||
      chmod(path_.c_str(), group ? 0660 : 0600) != 0 ||
      listen(socket(), SOMAXCONN) != 0) {
    return CannotListen(path_, std::strerror(errno));
  }
  return absl::OkStatus();
}

}  // namespace firmlog::server
