#include "firmlog/reader.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <stop_token>
#include <utility>

#include "client/cpp/connector.h"
#include "client/cpp/stream_call.h"
#include "client/cpp/wire.h"
#include "common/utf8.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "proto/convert.h"

namespace firmlog::client {
namespace {

// A following read loses little by waiting, so a short timeout does not make it
// leave a daemon that is only busy.
constexpr Duration kFollowingLeastLimit = std::chrono::seconds(2);
// Finding the leader at the start is no outage, unless it takes this long.
constexpr Duration kSlowStart = std::chrono::seconds(1);

absl::Status CheckRead(LogRef log, const ReadOptions& options) {
  FIRMLOG_RETURN_IF_ERROR(CheckLogName(log.name));
  if (!options.cursor.empty()) {
    FIRMLOG_RETURN_IF_ERROR(CheckCursorName(options.cursor));
  }
  for (const Filter& filter : options.filters) {
    // Protobuf would refuse to carry it, with no word of why.
    const std::string& text =
        filter.test == Filter::Test::kRegex ? filter.value : filter.name;
    if (!IsUtf8(text)) {
      return Refusal(Reason::kInvalidArgument,
                     "a filter must be UTF-8, and " + Quote(text) + " is not");
    }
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
                 const ReadOptions& options, OutageObserver observer)
      : connector_(std::move(connector)),
        observer_(std::move(observer)),
        limit_(options.follow
                   ? std::max(connector_->timeout(), kFollowingLeastLimit)
                   : connector_->timeout()),
        status_(CheckRead(log, options)),
        ended_(!status_.ok()),
        left_(limit_) {
    SetLogRef(log, request_);
    ToProto(options, request_);
  }

  bool Next(ReadBatch& batch) override {
    const Time entered = Clock::now();
    while (!ended_) {
      absl::Status failure = connector_->CheckCancelled(stop_.get_token());
      if (!failure.ok()) return End(failure);
      if (!call_.has_value()) {
        failure = StartCall();
        if (IsPermanent(failure)) return End(failure);
      }
      if (call_.has_value()) {
        if (const auto response = call_->Next()) {
          failure = DecodeReadResponse(*response, batch);
          if (failure.ok()) failure = CheckSearching(batch);
          if (!failure.ok()) return End(failure);
          ResumeAfter(batch);
          return true;
        }
        failure = call_->Finish();
        left_ = call_->left();
        call_.reset();
        if (IsConnectionLoss(failure) && stop_.stop_requested()) continue;
        if (FoundLaggard(failure)) {
          request_.set_allow_stale(false);
        } else if (!connector_->Reroute(*link_, failure)) {
          return End(failure);
        }
      }
      failure = Recover(failure, begun_ || Clock::now() - entered > kSlowStart);
      if (!failure.ok()) return End(failure);
    }
    return false;
  }

  absl::Status status() const override { return status_; }

  void Cancel() override { stop_.request_stop(); }

 private:
  Patience patience() const {
    return {request_.follow() ? Time::max() : After(Clock::now(), left_),
            stop_.get_token()};
  }

  bool searches() const {
    return request_.reverse() || !request_.filters().empty();
  }

  absl::Status CheckSearching(const ReadBatch& batch) const {
    if (batch.searching || !searches()) return absl::OkStatus();
    return Refusal(
        Reason::kInvalidArgument,
        "this daemon is too old to filter or reverse a read: upgrade it");
  }

  // Whether a stale read may have resumed on a member that is behind the last.
  bool FoundLaggard(const absl::Status& failure) const {
    return begun_ && request_.allow_stale() &&
           (HasReason(failure, Reason::kOutOfRange) ||
            HasReason(failure, Reason::kLogNotFound) ||
            HasReason(failure, Reason::kLogReplaced));
  }

  absl::Status StartCall() {
    const Time began = Clock::now();
    const auto link = connector_->GetLink(patience());
    Spend(began);
    FIRMLOG_ASSIGN_OR_RETURN(link_, link);
    opened_ = false;
    call_.emplace(*connector_, link_, stop_.get_token(), "Read",
                  request_.SerializeAsString(),
                  request_.follow() ? limit_ : left_);
    return absl::OkStatus();
  }

  // Pauses before the next attempt, or says why there is to be none.
  absl::Status Recover(const absl::Status& failure, bool is_outage) {
    FIRMLOG_RETURN_IF_ERROR(connector_->CheckCancelled(stop_.get_token()));
    // An attempt that the deadline cut short says little.
    if (cause_.ok() || request_.follow() || left_ > Duration::zero()) {
      cause_ = Blame(cause_, failure);
    }
    // With one address, a member that was removed or cut off leads nowhere.
    if (HasReason(failure, Reason::kNotLeader) &&
        connector_->route().given() == 1) {
      refused_until_ = std::min(refused_until_, After(Clock::now(), limit_));
      if (Clock::now() >= refused_until_) return failure;
    } else {
      refused_until_ = Time::max();
    }
    if (is_outage && !std::exchange(in_outage_, true) && observer_) {
      observer_(failure);
    }
    const Time began = Clock::now();
    absl::Status status = connector_->Pause(backoff_, patience(), cause_);
    Spend(began);
    return status;
  }

  void Spend(Time since) {
    left_ = std::max(left_ - (Clock::now() - since), Duration::zero());
  }

  bool End(const absl::Status& status) {
    ended_ = true;
    call_.reset();
    if (!status.ok()) status_ = WithOutcome(status, Outcome::kNotWritten);
    return false;
  }

  void ResumeAfter(const ReadBatch& batch) {
    const size_t count = batch.records.size();
    begun_ = true;
    // The start is about to be replaced, and its time may be yet to come.
    if (request_.has_since_unix_nanos() &&
        (!request_.has_min_time_unix_nanos() ||
         request_.min_time_unix_nanos() < request_.since_unix_nanos())) {
      request_.set_min_time_unix_nanos(request_.since_unix_nanos());
    }
    if (batch.next_lsn != 0) request_.set_from_lsn(batch.next_lsn);
    request_.set_log_id(batch.log_id);
    if (batch.end_lsn != 0) request_.set_end_lsn(batch.end_lsn);
    if (const uint64_t limit = request_.limit(); limit != 0) {
      ended_ = count >= limit;
      request_.set_limit(limit - count);
    }
    // The daemon is also quiet while it walks back through a key's history,
    // or matches one record at length.
    const bool may_be_quiet =
        request_.follow() || !request_.key().empty() || searches();
    // A call's first response does not show that it can go on.
    if (!std::exchange(opened_, true)) {
      return call_->Allow(may_be_quiet ? limit_ : call_->left(), may_be_quiet);
    }
    call_->Allow(limit_, may_be_quiet);
    backoff_.Reset();
    refused_until_ = Time::max();
    cause_ = absl::OkStatus();
    if (std::exchange(in_outage_, false) && observer_) observer_(cause_);
  }

  const std::shared_ptr<Connector> connector_;
  const OutageObserver observer_;
  const Duration limit_;  // How long the daemon may be silent.
  absl::Status status_;
  bool ended_;
  bool begun_ = false;
  std::stop_source stop_;
  v1::ReadRequest request_;

  std::shared_ptr<Link> link_;
  std::optional<StreamCall> call_;
  bool opened_ = false;  // That call has had a response.

  // Since the read last made progress.
  Duration left_;
  Backoff backoff_;
  Time refused_until_ = Time::max();
  absl::Status cause_;
  bool in_outage_ = false;
};

}  // namespace

std::unique_ptr<Reader> NewReader(std::shared_ptr<Connector> connector,
                                  LogRef log, const ReadOptions& options,
                                  OutageObserver observer) {
  return std::make_unique<ResumingReader>(std::move(connector), log, options,
                                          std::move(observer));
}

}  // namespace firmlog::client
