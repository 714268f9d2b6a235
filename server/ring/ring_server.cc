#include "server/ring/ring_server.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "absl/strings/str_format.h"
#include "common/ring_layout.h"
#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/ring/ring_source.h"
#include "server/ring/switchboard.h"

namespace firmlog::server {
namespace {

struct NewRing {
  pmem::UniqueFd memory;
  AttachedRing::MappingPtr mapping;
};

absl::Status ReceiveHello(int socket) {
  ring::Hello hello{};
  if (recv(socket, &hello, sizeof(hello), MSG_DONTWAIT) != sizeof(hello) ||
      hello.magic != ring::kMagic) {
    return Refusal(Reason::kInvalidArgument, "that is not a ring's hello");
  }
  if (hello.min_version > ring::kVersion ||
      hello.max_version < ring::kVersion) {
    return Refusal(
        Reason::kInvalidArgument,
        absl::StrFormat("the client speaks ring versions %d to %d, and the "
                        "daemon only version %d",
                        hello.min_version, hello.max_version, ring::kVersion));
  }
  return absl::OkStatus();
}

absl::StatusOr<NewRing> MakeRingFor(int socket, security::Caller& caller,
                                    Switchboard& board,
                                    const absl::Status& obstacle) {
  FIRMLOG_RETURN_IF_ERROR(ReceiveHello(socket));
  FIRMLOG_RETURN_IF_ERROR(caller.CheckKnown());
  FIRMLOG_RETURN_IF_ERROR(obstacle);
  if (!board.HasRoom()) {
    return Refusal(
        Reason::kLimitReached,
        absl::StrFormat("the daemon is at its limit of %d ring clients",
                        kMaxRings),
        kMaxRings);
  }
  NewRing made;
  FIRMLOG_ASSIGN_OR_RETURN(made.memory, CreateRingMemory());
  FIRMLOG_ASSIGN_OR_RETURN(made.mapping, AttachedRing::Map(made.memory.get()));
  return made;
}

// A new socket has room for all of it, so this never has to wait.
bool SendWelcome(int socket, const absl::StatusOr<NewRing>& made) {
  ring::Welcome welcome{.magic = ring::kMagic, .version = ring::kVersion};
  iovec bytes{&welcome, sizeof(welcome)};
  msghdr message{.msg_iov = &bytes, .msg_iovlen = 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  if (made.ok()) {
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    cmsghdr* const rights = CMSG_FIRSTHDR(&message);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    const int memory = made->memory.get();
    std::memcpy(CMSG_DATA(rights), &memory, sizeof(memory));
  } else {
    welcome.reason = static_cast<uint16_t>(DetailOf(made.status()).reason);
    welcome.message_size = static_cast<uint16_t>(made.status().message().copy(
        welcome.message.data(), welcome.message.size()));
  }
  return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) ==
         sizeof(welcome);
}

}  // namespace

absl::StatusOr<std::unique_ptr<RingServer>> RingServer::Start(
    engine::Engine& engine, security::Guard& guard) {
  FIRMLOG_ASSIGN_OR_RETURN(auto board,
                           Switchboard::Start([&engine] { engine.Wake(); }));
  return std::unique_ptr<RingServer>(
      new RingServer(engine, guard, std::move(board)));
}

RingServer::RingServer(engine::Engine& engine, security::Guard& guard,
                       std::unique_ptr<Switchboard> board)
    : engine_(engine),
      guard_(guard),
      board_(std::move(board)),
      source_(std::make_unique<RingSource>(*board_)) {
  engine_.SetSource(source_.get());
}

RingServer::~RingServer() { engine_.SetSource(nullptr); }

absl::Status RingServer::Attach(pmem::UniqueFd socket,
                                const absl::Status& obstacle) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
    return absl::ErrnoToStatus(errno, "cannot identify a ring client");
  }
  security::Caller caller(guard_, {{security::UserIdentity(peer.uid)}});
  absl::StatusOr<NewRing> made =
      MakeRingFor(socket.get(), caller, *board_, obstacle);
  // Before the client hears of it. What has no hello was no append.
  if (!made.ok() && !HasReason(made.status(), Reason::kInvalidArgument)) {
    engine_.CountRefusal(made.status());
  }
  const bool sent = SendWelcome(socket.get(), made);
  if (!made.ok()) {
    return MakeError(
        DetailOf(made.status()),
        absl::StrFormat("refused a ring to process %d of user %d: %s", peer.pid,
                        peer.uid, made.status().message()));
  }
  if (!sent) return absl::OkStatus();
  return board_->Add(std::make_unique<AttachedRing>(
      std::move(made->mapping), std::move(socket), std::move(caller)));
}

}  // namespace firmlog::server
