// The ends of a partition, and the offset of a time.

#include <algorithm>
#include <memory>
#include <vector>

#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/kafka/calls/calls.h"
#include "server/kafka/protocol/record_batch.h"

namespace firmlog::kafka {
namespace {

// After this much, other reads get a turn.
constexpr size_t kSearchStepBytes = size_t{4} << 20;

// Looks for the first record whose timestamp is at least the one asked for.
// Writers' times come in any order, so it reads on from the first that can be.
class TimeSearch {
 public:
  TimeSearch(const engine::ListedLog& log, int64_t timestamp,
             ListOffsets::Result& result)
      : log_(log), timestamp_(timestamp), result_(result) {}

  // It blocks. Returns whether the result is final.
  bool Step(Exchange& exchange) {
    const absl::StatusOr<bool> ended = exchange.interrupted()
                                           ? Fail(Error::kRequestTimedOut, "")
                                           : Advance(exchange.commons().engine);
    if (ended.ok() && !*ended) return false;
    reader_.reset();
    // It starts again after a trim that has overtaken it.
    if (HasReason(ended.status(), Reason::kTrimmed)) return false;
    result_.error = CodeOf(ended.status());
    return true;
  }

 private:
  absl::StatusOr<bool> Advance(engine::Engine& engine) {
    if (reader_ == nullptr) {
      const uint64_t nanos =
          std::min(timestamp_, INT64_MAX / kNanosPerMilli) * kNanosPerMilli;
      const auto since = static_cast<int64_t>(
          nanos - std::min(nanos, log_.writers_lead_nanos));
      FIRMLOG_ASSIGN_OR_RETURN(
          reader_, engine
                       .NewReader(RefOf(log_), {.since_unix_nanos = since,
                                                .end_lsn = log_.info.next_lsn})
                       .Wait());
    }
    const auto passes = [this](const engine::StoredRecord& record) {
      if (TimestampOf(record) < timestamp_) return true;
      result_.timestamp = TimestampOf(record);
      result_.offset = static_cast<int64_t>(record.lsn) - 1;
      return false;
    };
    FIRMLOG_ASSIGN_OR_RETURN(const engine::ReadProgress progress,
                             reader_->Offer(kSearchStepBytes, passes));
    return progress.finished || result_.offset >= 0;
  }

  const engine::ListedLog& log_;
  const int64_t timestamp_;
  ListOffsets::Result& result_;
  std::unique_ptr<engine::Reader> reader_;
};

}  // namespace

net::Routine Serve(Exchange& exchange, ListOffsets::Request& request) {
  Commons& commons = exchange.commons();
  co_await exchange.MoveTo(&commons.control_workers);
  const absl::StatusOr<Topics> topics =
      commons.directory.Load(NamesOf(request.topics), {exchange.caller()});
  ListOffsets::Response response{
      ResultsFor<ListOffsets::Result>(request.topics)};
  std::vector<TimeSearch> searches;
  ForEachPartition(
      request.topics, response.topics,
      [&](const auto& topic, const auto& partition, auto& result) {
        const bool is_search = partition.timestamp >= 0;
        const auto log =
            FindLog(exchange, topics, topic, partition.index,
                    is_search ? security::kRead : security::kAnyRight);
        if (!log.ok()) {
          result.error = CodeOf(log.status());
        } else if (is_search) {
          searches.emplace_back(**log, partition.timestamp, result);
        } else if (partition.timestamp == ListOffsets::kLatest) {
          result.offset = static_cast<int64_t>((*log)->info.next_lsn) - 1;
        } else if (partition.timestamp == ListOffsets::kEarliest) {
          result.offset = static_cast<int64_t>((*log)->info.first_lsn) - 1;
        } else {
          result.error = Error::kUnsupportedVersion;
        }
      });
  for (TimeSearch& search : searches) {
    do {
      co_await exchange.MoveTo(&commons.read_workers);
    } while (!search.Step(exchange));
  }
  exchange.Respond(response);
  co_return absl::OkStatus();
}

}  // namespace firmlog::kafka
