// A call to another server, on a connection of its own.

#ifndef FIRMLOG_NET_GRPC_CLIENT_CALL_H_
#define FIRMLOG_NET_GRPC_CLIENT_CALL_H_

#include <memory>
#include <optional>
#include <string>

#include "net/grpc/connection.h"
#include "net/io/dialer.h"

namespace firmlog::net {

// It can be made again and again. For its loop's thread.
class ClientCall {
 public:
  struct Options {
    std::string address;
    std::shared_ptr<const TlsContext> tls;  // May be null.
    std::string path;
    Millis patience;  // See Connection::Options.
  };

  // `listener` is deferred whenever stream() or outcome() may have changed.
  ClientCall(Loop& loop, Options options, Event& listener);
  ~ClientCall() { Reset(); }

  bool started() const { return started_; }
  void Start();
  // Hangs up, so that it may be started again. Not while it is dialing.
  void Reset();

  // Null until it has connected.
  Stream* stream() const { return stream_.get(); }
  // Set once it has ended. The stream may still have input.
  std::optional<absl::Status> outcome() const;

 private:
  void OnDialed(absl::StatusOr<pmem::UniqueFd> socket);

  Loop& loop_;
  const Options options_;
  Event& listener_;
  Dialer dialer_;
  bool started_ = false;
  absl::Status failure_;
  std::shared_ptr<Stream> stream_;
  std::optional<Connection> connection_;
};

}  // namespace firmlog::net

#endif  // FIRMLOG_NET_GRPC_CLIENT_CALL_H_
