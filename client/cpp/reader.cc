#include "firmlog/reader.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include "client/cpp/connector.h"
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

  ~ResumingReader() override {
    Cancel();
    if (stream_ != nullptr) EndCall().IgnoreError();
  }

  bool Next(ReadBatch& batch) override {
    Backoff backoff;
    std::optional<Patience> patience;
    absl::Status cause;
    while (!ended_) {
      absl::Status failure = connector_->CheckCancelled(stop_.get_token());
      if (!failure.ok()) return End(failure);
      if (stream_ == nullptr) {
        if (!patience) patience = NewPatience();
        failure = StartCall(*patience);
        if (IsPermanent(failure)) return End(failure);
      }
      if (stream_ != nullptr) {
        if (stream_->Read(&response_)) {
          link_->last_heard = CoarseNow();
          Deliver(batch);
          return true;
        }
        failure = EndCall();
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
    context_.emplace(*connector_, Patience{.stop = patience.stop}, link_.get());
    stream_ = link_->stub->Read(&*context_, request_);
    return absl::OkStatus();
  }

  absl::Status EndCall() {
    // Finish() waits for responses that have not been read.
    while (stream_->Read(&response_)) {
    }
    absl::Status status = FromGrpcStatus(stream_->Finish());
    stream_.reset();
    context_.reset();
    return status;
  }

  bool End(const absl::Status& status) {
    ended_ = true;
    if (!status.ok()) status_ = WithOutcome(status, Outcome::kNotWritten);
    return false;
  }

  // Also turns the request into the one that resumes after this response.
  void Deliver(ReadBatch& batch) {
    const size_t count = response_.records_size();
    batch.records.resize(count);
    for (size_t i = 0; i < count; ++i) {
      TakeRecord(*response_.mutable_records(i), batch.records[i]);
    }
    batch.next_lsn = response_.next_lsn();
    batch.caught_up = response_.caught_up();
    batch.log_id = response_.log_id();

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
  v1::ReadResponse response_;

  std::shared_ptr<Link> link_;
  std::optional<Connector::Context> context_;
  std::unique_ptr<grpc::ClientReader<v1::ReadResponse>> stream_;
};

}  // namespace

void TakeRecord(v1::Record& from, Record& to) {
  to.lsn = from.lsn();
  to.time_unix_nanos = from.time_unix_nanos();
  to.key = from.key();
  to.body.swap(*from.mutable_body());
  to.headers.clear();
  for (v1::Header& header : *from.mutable_headers()) {
    to.headers.push_back({std::move(*header.mutable_name()),
                          std::move(*header.mutable_value())});
  }
}

std::unique_ptr<Reader> NewReader(std::shared_ptr<Connector> connector,
                                  LogRef log, const ReadOptions& options) {
  return std::make_unique<ResumingReader>(std::move(connector), log, options);
}

}  // namespace firmlog::client
