#include "server/security/tcp_peer.h"

#include <ifaddrs.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <memory>
#include <span>
#include <sstream>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "pmem/unique_fd.h"

namespace firmlog::security {
namespace {

// What the kernel says of a socket. One that has been closed has no inode, and
// may seem to be root's.
struct SocketOwner {
  uid_t user = 0;
  uint64_t inode = 0;
};

// `address` is of either family.
sockaddr_in6 AsIpv6(const sockaddr& address) {
  sockaddr_in6 wide{};
  if (address.sa_family == AF_INET6) {
    std::memcpy(&wide, &address, sizeof(wide));
  } else {
    sockaddr_in narrow{};
    std::memcpy(&narrow, &address, sizeof(narrow));
    wide.sin6_port = narrow.sin_port;
    wide.sin6_addr.s6_addr32[2] = htonl(0xFFFF);
    wide.sin6_addr.s6_addr32[3] = narrow.sin_addr.s_addr;
  }
  return wide;
}

bool IsIpv4(const sockaddr_in6& end) {
  return IN6_IS_ADDR_V4MAPPED(&end.sin6_addr);
}

bool IsLoopback(const sockaddr_in6& end) {
  return IsIpv4(end) ? end.sin6_addr.s6_addr[12] == IN_LOOPBACKNET
                     : IN6_IS_ADDR_LOOPBACK(&end.sin6_addr);
}

std::span<const uint32_t> WordsOf(const sockaddr_in6& end, bool as_ipv4) {
  return std::span(end.sin6_addr.s6_addr32).last(as_ipv4 ? 1 : 4);
}

std::optional<SocketOwner> AskSockDiag(const TcpEnds& ends) {
  const bool ipv4 = IsIpv4(ends.peer);
  struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request{};
  request.header = {.nlmsg_len = sizeof(request),
                    .nlmsg_type = SOCK_DIAG_BY_FAMILY,
                    .nlmsg_flags = NLM_F_REQUEST};
  request.body = {
      .sdiag_family = static_cast<uint8_t>(ipv4 ? AF_INET : AF_INET6),
      .sdiag_protocol = IPPROTO_TCP,
      .idiag_states = UINT32_MAX,
      .id = {.idiag_sport = ends.peer.sin6_port,
             .idiag_dport = ends.own.sin6_port,
             .idiag_if = ends.peer.sin6_scope_id,
             .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}};
  std::ranges::copy(WordsOf(ends.peer, ipv4), request.body.id.idiag_src);
  std::ranges::copy(WordsOf(ends.own, ipv4), request.body.id.idiag_dst);

  // The kernel answers within send().
  const pmem::UniqueFd kernel(socket(AF_NETLINK,
                                     SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK,
                                     NETLINK_SOCK_DIAG));
  struct {
    nlmsghdr header;
    inet_diag_msg body;
  } reply{};
  // With no such connection, it describes any listener on the peer's port.
  if (!kernel.valid() || send(kernel.get(), &request, sizeof(request), 0) < 0 ||
      recv(kernel.get(), &reply, sizeof(reply), 0) != sizeof(reply) ||
      reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY ||
      reply.body.id.idiag_dport != ends.own.sin6_port) {
    return std::nullopt;
  }
  return SocketOwner{reply.body.idiag_uid, reply.body.idiag_inode};
}

// Slower, as it lists every connection. It serves where there is no sock_diag,
// as in some sandboxes, and for a socket that is bound to a device.
std::optional<SocketOwner> AskProc(const TcpEnds& ends, bool as_ipv4) {
  std::string sought = ":";
  for (const sockaddr_in6& end : {ends.peer, ends.own}) {
    sought += ' ';
    for (const uint32_t word : WordsOf(end, as_ipv4)) {
      absl::StrAppendFormat(&sought, "%08X", word);
    }
    absl::StrAppendFormat(&sought, ":%04X", ntohs(end.sin6_port));
  }
  std::ifstream table(as_ipv4 ? "/proc/net/tcp" : "/proc/net/tcp6");
  for (std::string line; std::getline(table, line);) {
    const size_t start = line.find(sought);
    if (start == std::string::npos) continue;
    std::istringstream rest(line.substr(start + sought.size()));
    std::string skipped;
    SocketOwner owner;
    if (rest >> skipped >> skipped >> skipped >> skipped >> owner.user >>
        skipped >> owner.inode) {
      return owner;
    }
  }
  return std::nullopt;
}

// Says yes if it cannot tell.
bool IsOnThisHost(const TcpEnds& ends) {
  ifaddrs* first = nullptr;
  if (IsLoopback(ends.own) || IsLoopback(ends.peer) ||
      getifaddrs(&first) != 0) {
    return true;
  }
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const sockaddr* const address = each->ifa_addr;
    if (address != nullptr &&
        (address->sa_family == AF_INET || address->sa_family == AF_INET6) &&
        std::ranges::equal(AsIpv6(*address).sin6_addr.s6_addr,
                           ends.peer.sin6_addr.s6_addr)) {
      return true;
    }
  }
  return false;
}

}  // namespace

std::optional<TcpEnds> EndsOf(int connection) {
  TcpEnds ends;
  for (const auto& [ask, end] : {std::pair(&getsockname, &ends.own),
                                 std::pair(&getpeername, &ends.peer)}) {
    sockaddr_storage storage{};
    auto* const address = reinterpret_cast<sockaddr*>(&storage);
    socklen_t size = sizeof(storage);
    if (ask(connection, address, &size) != 0) return std::nullopt;
    *end = AsIpv6(*address);
  }
  return ends;
}

absl::StatusOr<std::optional<uid_t>> LocalUserOf(const TcpEnds& ends) {
  std::optional<SocketOwner> owner = AskSockDiag(ends);
  if (!owner && !IsOnThisHost(ends)) return std::nullopt;
  if (!owner && IsIpv4(ends.peer)) owner = AskProc(ends, true);
  if (!owner) owner = AskProc(ends, false);
  if (!owner) {
    return absl::UnknownError("the kernel does not say which user it is from");
  }
  if (owner->inode == 0) return absl::CancelledError("it has been closed");
  return owner->user;
}

}  // namespace firmlog::security
