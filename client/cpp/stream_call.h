// A call with one request and a stream of responses.

#ifndef FIRMLOG_CLIENT_CPP_STREAM_CALL_H_
#define FIRMLOG_CLIENT_CPP_STREAM_CALL_H_

#include <grpcpp/generic/generic_stub.h>

#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "client/cpp/connector.h"
#include "client/cpp/probe.h"
#include "proto/wire_fields.h"

namespace firmlog::client {

// It gives up on a daemon that stays silent. Only the time within its methods
// counts towards that, so its caller may be as slow as it likes. It must not
// outlive the connector, and is not thread-safe.
class StreamCall {
 public:
  // The first response must come within `limit`.
  StreamCall(Connector& connector, std::shared_ptr<Link> link,
             const std::stop_token& stop, const char* method,
             const std::string& request, Duration limit);
  ~StreamCall();

  // The next response, valid until the next call. Null once there are no more.
  std::optional<std::string_view> Next();
  // After the last response.
  absl::Status Finish();

  // From now on, the daemon has `limit` for the next response. If it
  // `may_be_quiet`, a sign of life will do in place of one.
  void Allow(Duration limit, bool may_be_quiet = false);
  // How much of the limit has not been spent in silence.
  Duration left() const { return left_; }

 private:
  // Waits for the stream's one operation, and returns whether it succeeded.
  bool Await();

  Connector& connector_;
  const std::shared_ptr<Link> link_;
  grpc::CompletionQueue events_;
  Connector::Context context_;
  const std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  std::optional<Probe> probe_;
  wire::Flattener flattener_;

  Duration limit_;
  Duration left_;
  bool may_be_quiet_ = false;
  bool gave_up_ = false;
};

}  // namespace firmlog::client

#endif  // FIRMLOG_CLIENT_CPP_STREAM_CALL_H_
