#include "tests/ring/ring_host.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "client/ring/handshake.h"
#include "firmlog/socket_path.h"
#include "pmem/check.h"
#include "tests/support/process.h"
#include "tests/support/status_macros.h"

namespace firmlog::test {

RingHost::RingHost(const RingHostOptions& options)
    : medium_(Must(pmem::OpenMedium(options.medium, dir_.path()))),
      engine_(Must(engine::Engine::Open(*medium_, {.data_dir = dir_ / "data",
                                                   .journal_bytes = 16 << 20,
                                                   .spin = options.spin}))),
      rings_(Must(server::RingServer::Start(*engine_, guard_))),
      listener_(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  Must(engine_->CreateLog("log", {}).Wait());
  sockaddr_un address{.sun_family = AF_UNIX};
  socket_path().copy(address.sun_path, kMaxSocketPathBytes);
  FIRMLOG_CHECK(bind(listener_.get(), reinterpret_cast<sockaddr*>(&address),
                     sizeof(address)) == 0);
  FIRMLOG_CHECK(listen(listener_.get(), SOMAXCONN) == 0);
  acceptor_ = std::thread(&RingHost::AcceptAll, this);
}

void RingHost::AcceptAll() {
  while (true) {
    pmem::UniqueFd client(accept4(listener_.get(), nullptr, nullptr,
                                  SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!client.valid()) return;
    pollfd hello{client.get(), POLLIN};
    ring::PollUntil({&hello, 1}, ring::Clock::now() + kPatience);
    rings_->Attach(std::move(client)).IgnoreError();
  }
}

void RingHost::StopRings() {
  if (!acceptor_.joinable()) return;
  shutdown(listener_.get(), SHUT_RDWR);
  acceptor_.join();
  rings_.reset();
}

std::vector<std::string> RingHost::BodiesOf(const std::string& log) {
  std::vector<std::string> bodies;
  const auto keep = [&bodies](const engine::StoredRecord& stored) {
    bodies.emplace_back(stored.record.body);
  };
  const auto reader = Must(engine_->NewReader(log, {}).Wait());
  while (!Must(reader->Read(1 << 20, keep)).finished) {
  }
  return bodies;
}

}  // namespace firmlog::test
