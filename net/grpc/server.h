// A gRPC server on one loop.

#ifndef FIRMLOG_NET_GRPC_SERVER_H_
#define FIRMLOG_NET_GRPC_SERVER_H_

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <string_view>
#include <thread>

#include "net/grpc/call.h"
#include "net/grpc/connection.h"
#include "pmem/unique_fd.h"

namespace firmlog::net {

// Past this many connections that have yet to greet, the oldest is closed.
inline constexpr size_t kMaxGreetings = 4096;
// A refused client is kept this long, to be told why.
inline constexpr Millis kRefusalLimit{2000};

// Serves connections that somebody else has accepted, and runs the loop on a
// thread of its own. Thread-safe.
class Server {
 public:
  // The functions are called on the loop's thread.
  struct Options {
    const char* thread_name = nullptr;
    Millis patience;         // See Connection::Options.
    uint32_t max_calls = 0;  // On one connection.
    Pool pool = NewPool();
    Call::Service serve;
    // In its place, for each call of a client that is refused.
    std::function<Trailers(std::string_view path, const absl::Status& why)>
        refuse;
    // Told of failed handshakes, at most once a second.
    std::function<void(std::string_view)> warn;
  };

  // `loop` must outlive it.
  Server(Loop& loop, Options options);
  ~Server();

  // Takes a non-blocking socket. `tls` may be null. Unless `refusal` is OK, its
  // calls get that.
  void Adopt(pmem::UniqueFd socket, std::shared_ptr<const TlsContext> tls,
             absl::Status refusal = absl::OkStatus());
  // See Call::Stop(). It also holds for later calls.
  void StopCalls();
  // Closes the connections that it has.
  void HangUp();
  // Sends GOAWAY, and hangs up after `farewell`. The loop then quits once every
  // routine has returned.
  void BeginStop(Millis farewell);
  // Waits for that. What posts to the loop must end before the loop's memory.
  void AwaitStop();

 private:
  class Client;

  void StartCall(std::shared_ptr<Stream> stream,
                 std::shared_ptr<const Peer> peer, size_t neighbours);
  void CloseAll();
  void QuitIfDone();

  Loop& loop_;
  const Options options_;

  // These are the loop's.
  std::list<Client> greeting_;  // Oldest first.
  std::list<Client> clients_;
  std::list<std::optional<Call>> calls_;
  bool stops_calls_ = false;
  std::optional<Millis> warned_at_;
  Event close_all_ = Event::To<&Server::CloseAll>(this);
  std::optional<Timer> farewell_;  // Set once it stops.

  std::thread thread_;
};

}  // namespace firmlog::net

#endif  // FIRMLOG_NET_GRPC_SERVER_H_
