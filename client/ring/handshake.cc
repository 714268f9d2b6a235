#include "client/ring/handshake.h"

#include <grp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <system_error>
#include <vector>

#include "absl/strings/str_format.h"
#include "common/ring_layout.h"
#include "firmlog/error.h"
#include "firmlog/names.h"
#include "firmlog/socket_path.h"

namespace firmlog::ring {
namespace {

using pmem::UniqueFd;

absl::Status Unreachable(const std::string& path, std::string_view cause) {
  return Refusal(
      Reason::kUnavailable,
      absl::StrFormat("cannot reach a daemon at %s: %s", Quote(path), cause));
}

absl::Status Unreachable(const std::string& path, int error) {
  return Unreachable(path, std::generic_category().message(error));
}

std::string GroupName(gid_t id) {
  // The entry includes the names of all the members.
  std::vector<char> buffer(size_t{256} << 10);
  group entry{};
  group* found = nullptr;
  getgrgid_r(id, &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->gr_name : std::to_string(id);
}

// What bars the way is the deepest part of the path that can still be seen.
absl::Status Forbidden(const std::string& path) {
  std::filesystem::path barrier = path;
  struct stat info{};
  while (stat(barrier.c_str(), &info) != 0) {
    if (!barrier.has_relative_path()) {
      return Refusal(Reason::kPermissionDenied,
                     "no permission to use the socket " + Quote(path));
    }
    barrier = barrier.parent_path();
  }
  if (barrier == path && (info.st_mode & S_IWGRP) == 0) {
    return Refusal(
        Reason::kPermissionDenied,
        absl::StrFormat("no permission to use the socket %s: it is private to "
                        "user %d; start the daemon with --socket-group",
                        Quote(path), info.st_uid));
  }
  return Refusal(
      Reason::kPermissionDenied,
      absl::StrFormat(
          "no permission to use the socket %s: %s belongs to group %s and has "
          "mode %04o; join that group, or have the daemon use another",
          Quote(path),
          barrier == path ? "it" : "its directory " + Quote(barrier.native()),
          Quote(GroupName(info.st_gid)), info.st_mode & 07777));
}

absl::StatusOr<DaemonSocket> ConnectTo(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() > kMaxSocketPathBytes ||
      path.find('\0') != std::string::npos) {
    return Refusal(
        Reason::kInvalidArgument,
        absl::StrFormat("bad socket path %s: use at most %d bytes, and no NUL",
                        Quote(path), kMaxSocketPathBytes));
  }
  path.copy(address.sun_path, path.size());
  UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (fd.valid() && connect(fd.get(), reinterpret_cast<sockaddr*>(&address),
                            sizeof(address)) == 0) {
    return DaemonSocket{std::move(fd), path};
  }
  return errno == EACCES ? Forbidden(path) : Unreachable(path, errno);
}

// Like recv(), and keeps a descriptor that comes with the bytes.
ssize_t ReceiveWithFd(int socket, std::span<char> bytes, UniqueFd& fd) {
  iovec data{bytes.data(), bytes.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = CMSG_LEN(sizeof(int))};
  const ssize_t size = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
  const cmsghdr* header = size > 0 ? CMSG_FIRSTHDR(&message) : nullptr;
  if (header != nullptr && header->cmsg_type == SCM_RIGHTS) {
    int received = -1;
    std::memcpy(&received, CMSG_DATA(header), sizeof(received));
    fd = UniqueFd(received);
  }
  return size;
}

}  // namespace

absl::StatusOr<DaemonSocket> ConnectSocket(const std::string& path) {
  if (!path.empty()) return ConnectTo(path);
  absl::Status failure;
  for (const std::string& candidate : ClientSocketPaths()) {
    auto socket = ConnectTo(candidate);
    if (socket.ok()) return socket;
    if (failure.ok() || HasReason(socket.status(), Reason::kPermissionDenied)) {
      failure = socket.status();
    }
  }
  return failure;
}

absl::StatusOr<UniqueFd> RequestRing(const DaemonSocket& socket,
                                     Time deadline) {
  const Hello hello{kMagic, kVersion, kVersion};
  // If this fails the daemon has hung up, and may have said why.
  send(socket.fd.get(), &hello, sizeof(hello), MSG_NOSIGNAL);

  Welcome welcome{};
  UniqueFd memory;
  std::span<char> rest(reinterpret_cast<char*>(&welcome), sizeof(welcome));
  while (!rest.empty()) {
    pollfd readable{socket.fd.get(), POLLIN};
    if (!PollUntil({&readable, 1}, deadline)) {
      return Unreachable(socket.path, "it did not answer in time");
    }
    const ssize_t size = ReceiveWithFd(socket.fd.get(), rest, memory);
    if (size == 0) return Unreachable(socket.path, "it hung up");
    if (size < 0 && errno != EAGAIN) return Unreachable(socket.path, errno);
    if (size > 0) rest = rest.subspan(size);
  }

  if (welcome.magic != kMagic) {
    return Unreachable(socket.path, "something else is listening there");
  }
  if (welcome.reason != 0) {
    return Refusal(
        static_cast<Reason>(welcome.reason),
        std::string_view(welcome.message.data(), welcome.message.size())
            .substr(0, welcome.message_size));
  }
  if (!memory.valid()) {
    return Unreachable(socket.path,
                       "no ring came; this process may be out of descriptors");
  }
  struct stat info{};
  if (welcome.version != kVersion || fstat(memory.get(), &info) != 0 ||
      info.st_size < static_cast<off_t>(sizeof(Mapping))) {
    return Unreachable(socket.path, "it sent a ring of another layout");
  }
  return memory;
}

bool PollUntil(std::span<pollfd> fds, Time deadline) {
  while (true) {
    const Time now = Clock::now();
    const int64_t nanos = (std::max(deadline, now) - now).count();
    const timespec timeout{nanos / std::nano::den, nanos % std::nano::den};
    const int ready = ppoll(fds.data(), fds.size(), &timeout, nullptr);
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

}  // namespace firmlog::ring
