#include "tests/server/rpc.h"

#include <google/protobuf/text_format.h>
#include <grpcpp/create_channel.h>

#include <stdexcept>
#include <utility>

#include "pmem/check.h"

namespace firmlog::test {

void ParseText(const std::string& text, google::protobuf::Message& message) {
  if (!google::protobuf::TextFormat::ParseFromString(text, &message)) {
    throw std::invalid_argument("bad text format: " + text);
  }
}

v1::AppendRequest BatchOf(const std::string& log, const Bodies& bodies) {
  v1::AppendRequest batch;
  batch.set_log(log);
  for (const std::string& body : bodies) batch.add_records()->set_body(body);
  return batch;
}

PatientContext::PatientContext() {
  set_deadline(std::chrono::system_clock::now() + kPatience);
}

Rpc::Rpc(const std::string& address, bool widen_windows) {
  InitGrpcProcess();
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, widen_windows ? 1 : 0);
  channel_ = grpc::CreateCustomChannel(
      address, grpc::InsecureChannelCredentials(), arguments);
  stub_ = v1::LogService::NewStub(channel_);
}

v1::Log Rpc::Create(const std::string& log, const std::string& settings) {
  return Must(Call(&Stub::CreateLog,
                   "log: '" + log + "' settings {" + settings + "}"))
      .log();
}

uint64_t Rpc::NextLsn(const std::string& log) {
  return Must(Call(&Stub::DescribeLog, "log: '" + log + "'")).log().next_lsn();
}

absl::StatusOr<v1::AppendResponse> Rpc::Append(const std::string& log,
                                               const Bodies& bodies) {
  return Call(&Stub::Append, BatchOf(log, bodies));
}

absl::StatusOr<Bodies> Rpc::Read(const std::string& request) {
  return ReadStream(*this, request).ReadToEnd();
}

ReadStream::ReadStream(Rpc& rpc, const std::string& request) {
  const auto parsed = FromText<v1::ReadRequest>(request);
  filtered_ =
      !parsed.key().empty() || !parsed.filters().empty() || parsed.reverse();
  reader_ = rpc.stub().Read(&context_, parsed);
}

ReadStream::~ReadStream() {
  context_.TryCancel();
  while (Next().ok()) {
  }
}

absl::StatusOr<v1::ReadResponse> ReadStream::Next() {
  v1::ReadResponse response;
  if (!finished_ && reader_->Read(&response)) return response;
  if (!std::exchange(finished_, true)) {
    status_ = FromGrpcStatus(reader_->Finish());
  }
  return status_.ok() ? absl::OutOfRangeError("the read is over") : status_;
}

void ReadStream::Collect(v1::ReadResponse& response, Bodies& bodies) {
  for (v1::Record& record : *response.mutable_records()) {
    if (!filtered_ && next_lsn_ != 0 && record.lsn() != next_lsn_) {
      throw std::runtime_error("a gap at LSN " + std::to_string(next_lsn_));
    }
    next_lsn_ = record.lsn() + 1;
    bodies.push_back(std::move(*record.mutable_body()));
  }
  next_lsn_ = response.next_lsn();
}

absl::StatusOr<Bodies> ReadStream::CatchUpTo(uint64_t next_lsn) {
  Bodies bodies;
  while (true) {
    FIRMLOG_ASSIGN_OR_RETURN(v1::ReadResponse response, Next());
    Collect(response, bodies);
    if (response.caught_up() && response.next_lsn() >= next_lsn) return bodies;
  }
}

absl::StatusOr<Bodies> ReadStream::ReadToEnd() {
  Bodies bodies;
  for (auto response = Next(); response.ok(); response = Next()) {
    Collect(*response, bodies);
  }
  FIRMLOG_RETURN_IF_ERROR(status_);
  return bodies;
}

SessionStream::SessionStream(Rpc& rpc)
    : stream_(rpc.stub().AppendSession(&context_)) {}

SessionStream::~SessionStream() {
  if (finished_) return;
  Cancel();
  while (stream_->Read(&response_)) {
  }
  stream_->Finish();
}

bool SessionStream::Send(const std::vector<v1::AppendRequest>& batches) {
  v1::AppendSessionRequest request;
  request.mutable_batches()->Add(batches.begin(), batches.end());
  return stream_->Write(request);
}

bool SessionStream::Receive(absl::StatusOr<v1::AppendResponse>& result) {
  while (taken_ == response_.results_size()) {
    taken_ = 0;
    response_.Clear();
    if (!stream_->Read(&response_)) return false;
  }
  const v1::AppendSessionResult& next = response_.results(taken_++);
  if (next.has_stored()) {
    result = next.stored();
  } else {
    result = FromProto(next.error());
  }
  return true;
}

absl::StatusOr<v1::AppendResponse> SessionStream::Next() {
  absl::StatusOr<v1::AppendResponse> result;
  if (!Receive(result)) throw std::runtime_error("the session has ended");
  return result;
}

absl::Status SessionStream::Finish() {
  if (absl::StatusOr<v1::AppendResponse> result; Receive(result)) {
    throw std::runtime_error("the session has another result");
  }
  finished_ = true;
  return FromGrpcStatus(stream_->Finish());
}

testing::AssertionResult IsRefusal(const absl::Status& status, Reason reason,
                                   uint64_t actual) {
  if (auto failed = FailsWith(status, reason); !failed) return failed;
  const ErrorDetail detail = DetailOf(status);
  if (detail.outcome != Outcome::kNotWritten) {
    return testing::AssertionFailure() << "unknown: " << status.message();
  }
  if (detail.actual != actual) {
    return testing::AssertionFailure() << "actual is " << detail.actual;
  }
  return testing::AssertionSuccess();
}

}  // namespace firmlog::test
