#include "firmlog/reader.h"

#include <grpcpp/generic/generic_stub.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include "client/cpp/connector.h"
#include "client/cpp/wire.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "proto/convert.h"

namespace firmlog::client {
namespace {

absl::Status CheckRead(LogRef log, const ReadOptions& options) {
  FIRMLOG_RETURN_IF_ERROR(CheckLogName(log.name));
  if (!options.cursor.empty()) {
    FIRMLOG_RETURN_IF_ERROR(CheckCursorName(options.cursor));
  }
  const bool starts[] = {options.from_lsn != 0,
                         options.since_unix_nanos.has_value(),
                         options.last.has_value(), !options.cursor.empty()};
  if (std::ranges::count(starts, true) <= 1) return absl::OkStatus();
  return Refusal(Reason::kInvalidArgument,
                 "a read starts at only one of an LSN, a time, a distance from "
                 "the end and a cursor");
}

// One call of Read. Each of its methods waits for its one operation.
class ReadCall {
 public:
  ReadCall(Connector& connector, const Link& link, const std::stop_token& stop,
           const v1::ReadRequest& request)
      : context_(connector, {.stop = stop}, &link),
        stream_(grpc::GenericStub(link.channel)
                    .PrepareCall(&context_, MethodPath("Read"), &events_)) {
    stream_->StartCall(this);
    if (!Await()) return;
    stream_->WriteLast(wire::ToByteBuffer(request.SerializeAsString()), {},
                       this);
    Await();
  }
  ~ReadCall() {
    context_.TryCancel();
    events_.Shutdown();
    Await();
  }

  // The next response, valid until the next call. Null once there are no more.
  std::optional<std::string_view> Next() {
    grpc::ByteBuffer response;
    stream_->Read(&response, this);
    if (!Await()) return std::nullopt;
    return flattener_.Take(response);
  }

  // After the last response.
  absl::Status Finish() {
    grpc::Status status;
    stream_->Finish(&status, this);
    Await();
    return FromGrpcStatus(status);
  }

 private:
  bool Await() {
    void* tag = nullptr;
    bool ok = false;
    return events_.Next(&tag, &ok) && ok;
  }

  grpc::CompletionQueue events_;
  Connector::Context context_;
  const std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;
  wire::Flattener flattener_;
};

class ResumingReader final : public Reader {
 public:
  ResumingReader(std::shared_ptr<Connector> connector, LogRef log,
                 const ReadOptions& options)
      : connector_(std::move(connector)),
        status_(CheckRead(log, options)),
        ended_(!status_.ok()) {
    SetLogRef(log, request_);
    ToProto(options, request_);
  }

  bool Next(ReadBatch& batch) override {
    Backoff backoff;
    std::optional<Patience> patience;
    absl::Status cause;
    while (!ended_) {
      absl::Status failure = connector_->CheckCancelled(stop_.get_token());
      if (!failure.ok()) return End(failure);
      if (!call_.has_value()) {
        if (!patience) patience = NewPatience();
        failure = StartCall(*patience);
        if (IsPermanent(failure)) return End(failure);
      }
      if (call_.has_value()) {
        if (const auto response = call_->Next()) {
          link_->last_heard = CoarseNow();
          failure = DecodeReadResponse(*response, batch);
          if (!failure.ok()) return End(failure);
          ResumeAfter(batch);
          return true;
        }
        failure = call_->Finish();
        call_.reset();
        if (IsConnectionLoss(failure) && stop_.stop_requested()) continue;
        if (FoundLaggard(failure)) {
          request_.set_allow_stale(false);
        } else if (!connector_->Reroute(*link_, failure)) {
          return End(failure);
        }
        if (!patience) patience = NewPatience();
      }
      if (cause.ok() || Clock::now() < patience->deadline) {
        cause = Blame(cause, failure);
      }
      failure = connector_->Pause(backoff, *patience, cause);
      if (!failure.ok()) return End(failure);
    }
    return false;
  }

  absl::Status status() const override { return status_; }

  void Cancel() override { stop_.request_stop(); }

 private:
  // For getting a connection.
  Patience NewPatience() const {
    Patience patience = connector_->PatienceOf({.stop = stop_.get_token()});
    if (request_.follow()) patience.deadline = Time::max();
    return patience;
  }

  // Whether a stale read may have resumed on a member that is behind the last.
  bool FoundLaggard(const absl::Status& failure) const {
    return begun_ && request_.allow_stale() &&
           (HasReason(failure, Reason::kOutOfRange) ||
            HasReason(failure, Reason::kLogNotFound) ||
            HasReason(failure, Reason::kLogReplaced));
  }

  absl::Status StartCall(const Patience& patience) {
    FIRMLOG_ASSIGN_OR_RETURN(link_, connector_->GetLink(patience));
    call_.emplace(*connector_, *link_, patience.stop, request_);
    return absl::OkStatus();
  }

  bool End(const absl::Status& status) {
    ended_ = true;
    if (!status.ok()) status_ = WithOutcome(status, Outcome::kNotWritten);
    return false;
  }

  void ResumeAfter(const ReadBatch& batch) {
    const size_t count = batch.records.size();
    begun_ = true;
    request_.set_from_lsn(batch.next_lsn);
    request_.set_log_id(batch.log_id);
    if (const uint64_t limit = request_.limit(); limit != 0) {
      ended_ = count >= limit;
      request_.set_limit(limit - count);
    }
  }

  const std::shared_ptr<Connector> connector_;
  absl::Status status_;
  bool ended_;
  bool begun_ = false;
  std::stop_source stop_;
  v1::ReadRequest request_;

  std::shared_ptr<Link> link_;
  std::optional<ReadCall> call_;
};

}  // namespace

std::unique_ptr<Reader> NewReader(std::shared_ptr<Connector> connector,
                                  LogRef log, const ReadOptions& options) {
  return std::make_unique<ResumingReader>(std::move(connector), log, options);
}

}  // namespace firmlog::client
