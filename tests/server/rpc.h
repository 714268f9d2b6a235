// A test daemon, called through generated stubs with gRPC's default limits.

#ifndef FIRMLOG_TESTS_SERVER_RPC_H_
#define FIRMLOG_TESTS_SERVER_RPC_H_

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "firmlog/v1/firmlog.grpc.pb.h"
#include "proto/convert.h"
#include "tests/support/daemon.h"
#include "tests/support/status_macros.h"

namespace firmlog::test {

using Stub = v1::LogService::Stub;
using Bodies = std::vector<std::string>;

inline constexpr int64_t kMiB = int64_t{1} << 20;

// A message from protobuf's text format.
void ParseText(const std::string& text, google::protobuf::Message& message);
template <typename Message>
Message FromText(const std::string& text) {
  Message message;
  ParseText(text, message);
  return message;
}

v1::AppendRequest BatchOf(const std::string& log, const Bodies& bodies);

// Gives up after kPatience.
class PatientContext : public grpc::ClientContext {
 public:
  PatientContext();
};

// One connection of its own. Thread-safe.
class Rpc {
 public:
  explicit Rpc(const std::string& address, bool widen_windows = true);

  Stub& stub() { return *stub_; }
  const std::shared_ptr<grpc::Channel>& channel() { return channel_; }

  template <typename Request, typename Response>
  using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Request&,
                                        Response*);

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Method<Request, Response> method,
                                const Request& request) {
    PatientContext context;
    Response response;
    const grpc::Status status = (stub().*method)(&context, request, &response);
    if (!status.ok()) return FromGrpcStatus(status);
    return response;
  }
  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(Method<Request, Response> method,
                                const std::string& text) {
    return Call(method, FromText<Request>(text));
  }

  // Failures of these two throw.
  v1::Log Create(const std::string& log, const std::string& settings = "");
  uint64_t NextLsn(const std::string& log);

  absl::StatusOr<v1::AppendResponse> Append(const std::string& log,
                                            const Bodies& bodies);
  // What a ReadRequest, in text format, gives.
  absl::StatusOr<Bodies> Read(const std::string& request);

 private:
  std::shared_ptr<grpc::Channel> channel_;
  std::unique_ptr<Stub> stub_;
};

// A Read call. Cancelled on destruction.
class ReadStream {
 public:
  ReadStream(Rpc& rpc, const std::string& request);
  ~ReadStream();

  // Fails with the call's status, or with kOutOfRange if that is OK.
  absl::StatusOr<v1::ReadResponse> Next();
  // The bodies up to a response that says `caught_up` at `next_lsn` or later.
  // Throws at a gap in their LSNs.
  absl::StatusOr<Bodies> CatchUpTo(uint64_t next_lsn);
  // The same, up to the end of the call.
  absl::StatusOr<Bodies> ReadToEnd();

 private:
  void Collect(v1::ReadResponse& response, Bodies& bodies);

  PatientContext context_;
  bool filtered_ = false;
  std::unique_ptr<grpc::ClientReader<v1::ReadResponse>> reader_;
  uint64_t next_lsn_ = 0;
  bool finished_ = false;
  absl::Status status_;
};

// An AppendSession call. One thread may send while another receives. Cancelled
// on destruction.
class SessionStream {
 public:
  explicit SessionStream(Rpc& rpc);
  ~SessionStream();

  // One message. False once the call has ended.
  bool Send(const std::vector<v1::AppendRequest>& batches);
  void EndInput() { stream_->WritesDone(); }
  void Cancel() { context_.TryCancel(); }

  // False once the call has ended.
  bool Receive(absl::StatusOr<v1::AppendResponse>& result);
  absl::StatusOr<v1::AppendResponse> Next();
  absl::Status Finish();

 private:
  PatientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::AppendSessionRequest,
                                           v1::AppendSessionResponse>>
      stream_;
  v1::AppendSessionResponse response_;
  int taken_ = 0;  // Of `response_`.
  bool finished_ = false;
};

// A daemon with an empty log called "log".
class DaemonTest : public testing::Test {
 protected:
  explicit DaemonTest(const Flags& flags = {}) : daemon_({.flags = flags}) {
    rpc_.Create("log");
  }

  TestDaemon daemon_;
  Rpc rpc_{daemon_.address()};
};

// Whether it failed for `reason` with `actual`, and certainly changed nothing.
testing::AssertionResult IsRefusal(const absl::Status& status, Reason reason,
                                   uint64_t actual);
template <typename Result>
testing::AssertionResult Refused(const Result& result, Reason reason,
                                 uint64_t actual = 0) {
  return IsRefusal(StatusOf(result), reason, actual);
}

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_SERVER_RPC_H_
