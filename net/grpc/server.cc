#include "net/grpc/server.h"

#include <pthread.h>
#include <sys/socket.h>

#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "net/io/address.h"

namespace firmlog::net {
namespace {

constexpr uint32_t kMaxRefusedCalls = 16;
constexpr Millis kWarningInterval{1000};

}  // namespace

struct OtherEnd {
  std::string address;
  std::optional<uid_t> user;
};

static OtherEnd OtherEndOf(int socket) {
  Endpoint remote = RemoteEndpoint(socket);
  ucred local{};
  if (socklen_t size = sizeof(local);
      remote.is_unix &&
      getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &local, &size) == 0) {
    return {"the socket", local.uid};
  }
  return {std::move(remote.host)};
}

// One connection, and whether its calls are served.
class Server::Client {
 public:
  Client(Server& server, pmem::UniqueFd socket, const TlsContext* tls,
         absl::Status refusal)
      : server_(server),
        other_end_(OtherEndOf(socket.get())),
        refusal_(std::move(refusal)),
        connection_(
            server.loop_, std::move(socket),
            tls != nullptr ? std::make_unique<TlsSession>(*tls, "") : nullptr,
            {.patience = server.options_.patience,
             .max_streams =
                 refusal_.ok() ? server.options_.max_calls : kMaxRefusedCalls,
             .pool = server.options_.pool,
             .on_stream = std::bind_front(&Client::OnStream, this),
             .on_greeted = std::bind_front(&Client::OnGreeted, this),
             .on_closed = std::bind_front(&Client::OnClosed, this)}) {
    if (!refusal_.ok()) {
      expiry_.emplace(server_.loop_, expired_).Start(kRefusalLimit);
    }
  }

  Connection& connection() { return connection_; }

  // Takes it off the list of those that have yet to greet.
  void Settle() {
    if (std::exchange(settled_, true)) return;
    server_.clients_.splice(server_.clients_.end(), server_.greeting_, place);
  }

  std::list<Client>::iterator place;

 private:
  void OnExpired() {
    if (std::exchange(told_to_go_, true)) {
      return connection_.Close(absl::CancelledError());
    }
    connection_.GoAway();
    expiry_->Start(kRefusalLimit);
  }

  void OnGreeted() {
    Settle();
    if (!refusal_.ok()) return;
    auto peer = std::make_shared<Peer>(Peer{other_end_.user});
    if (const TlsSession* const tls = connection_.socket().tls()) {
      peer->names = tls->PeerNames();
    }
    peer_ = std::move(peer);
  }

  void OnStream(std::shared_ptr<Stream> stream) {
    if (peer_ == nullptr) {
      return stream->Finish(
          server_.options_.refuse(stream->headers().path, refusal_));
    }
    server_.StartCall(std::move(stream), peer_, connection_.stream_count() - 1);
  }

  void OnClosed(const absl::Status& cause) {
    if (peer_ == nullptr && absl::IsUnauthenticated(cause)) {
      WarnOfHandshake(std::string(cause.message()));
    }
    Settle();
    Server& server = server_;
    server.clients_.erase(place);
    server.QuitIfDone();
  }

  void WarnOfHandshake(const std::string& cause) {
    std::optional<Millis>& last = server_.warned_at_;
    if (last && server_.loop_.now() - *last < kWarningInterval) return;
    last = server_.loop_.now();
    server_.options_.warn(absl::StrFormat("TLS handshake with %s failed: %s",
                                          other_end_.address, cause));
  }

  Server& server_;
  const OtherEnd other_end_;
  const absl::Status refusal_;
  std::shared_ptr<const Peer> peer_;  // Set once it is admitted.
  bool settled_ = false;
  bool told_to_go_ = false;
  Event expired_ = Event::To<&Client::OnExpired>(this);
  std::optional<Timer> expiry_;
  Connection connection_;
};

Server::Server(Loop& loop, Options options)
    : loop_(loop), options_(std::move(options)), thread_([this] {
        pthread_setname_np(pthread_self(), options_.thread_name);
        loop_.Run();
      }) {}

Server::~Server() {
  if (!thread_.joinable()) return;
  BeginStop(Millis(0));
  AwaitStop();
}

void Server::Adopt(pmem::UniqueFd socket, std::shared_ptr<const TlsContext> tls,
                   absl::Status refusal) {
  loop_.PostTask([this,
                  socket = std::make_shared<pmem::UniqueFd>(std::move(socket)),
                  tls = std::move(tls), refusal = std::move(refusal)] {
    if (farewell_) return;
    if (greeting_.size() == kMaxGreetings) {
      greeting_.front().connection().Close(absl::CancelledError());
      greeting_.front().Settle();
    }
    greeting_.emplace_back(*this, std::move(*socket), tls.get(), refusal);
    greeting_.back().place = std::prev(greeting_.end());
  });
}

void Server::StartCall(std::shared_ptr<Stream> stream,
                       std::shared_ptr<const Peer> peer, size_t neighbours) {
  const auto place = calls_.emplace(calls_.end());
  place->emplace(loop_, std::move(stream), std::move(peer), neighbours,
                 options_.serve, [this, place] {
                   calls_.erase(place);
                   QuitIfDone();
                 });
  if (stops_calls_) (*place)->Stop();
}

void Server::StopCalls() {
  loop_.PostTask([this] {
    stops_calls_ = true;
    for (std::optional<Call>& call : calls_) call->Stop();
  });
}

void Server::HangUp() {
  loop_.PostTask([this] { CloseAll(); });
}

void Server::CloseAll() {
  for (std::list<Client>* const list : {&greeting_, &clients_}) {
    for (Client& each : *list) each.connection().Close(absl::CancelledError());
  }
}

void Server::BeginStop(Millis farewell) {
  StopCalls();
  loop_.PostTask([this, farewell] {
    farewell_.emplace(loop_, close_all_).Start(farewell);
    for (std::list<Client>* const list : {&greeting_, &clients_}) {
      for (Client& each : *list) each.connection().GoAway();
    }
    QuitIfDone();
  });
}

void Server::AwaitStop() { thread_.join(); }

void Server::QuitIfDone() {
  if (farewell_ && greeting_.empty() && clients_.empty() && calls_.empty()) {
    loop_.Quit();
  }
}

}  // namespace firmlog::net
