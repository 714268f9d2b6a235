// Reading records, and waiting for more.

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "common/long_waits.h"
#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/engine/store/cold_store.h"
#include "server/kafka/calls/calls.h"
#include "server/kafka/exchange/bounds.h"
#include "server/kafka/protocol/record_batch.h"

namespace firmlog::kafka {
namespace {

// A client leaves out the partitions whose records it has not yet used.
constexpr uint64_t kFetchesKeepingPosition = 256;
constexpr net::Millis kColdPollInterval{3};

// The partitions of one request. One thread at a time.
class Fetching {
 public:
  Fetching(Exchange& exchange, const Fetch::Request& request)
      : exchange_(exchange),
        request_(request),
        response_{.topics = ResultsFor<Fetch::Result>(request.topics)},
        max_bytes_(std::min<size_t>(
            std::max(request.max_bytes, 0),
            exchange.commons().held_bytes.load() > kReservedBytes
                ? kSmallFetchBytes
                : kMaxFetchBytes)) {}

  // These two may block, but not for the bucket, which would hold up the
  // other partitions.
  void Open(const absl::StatusOr<Topics>& topics) {
    Client& client = exchange_.client();
    if (++client.fetches % kFetchesKeepingPosition == 0) {
      std::erase_if(client.positions, [&client](const auto& entry) {
        return client.fetches - entry.second.last_fetch >
               kFetchesKeepingPosition;
      });
    }
    ForEachPartition(
        request_.topics, response_.topics,
        [&](const auto& topic, const auto& partition, auto& result) {
          Part& part = parts_.emplace_back(Part{topic, partition, result});
          Note(part, FindPosition(topics, part));
        });
  }
  void Read() {
    const NoLongWaits impatient;
    for (Part& part : parts_) {
      if (part.position != nullptr) Note(part, ReadOn(part));
    }
  }

  bool has_enough() const {
    return is_cut_short_ || parts_.empty() ||
           std::cmp_greater_equal(bytes_, request_.min_bytes);
  }
  bool awaits_bucket() const {
    return std::ranges::any_of(parts_, &Part::is_cold);
  }
  // Those that it has gained since the last call.
  size_t TakeGrowth() { return bytes_ - std::exchange(counted_bytes_, bytes_); }

  // False if there is news already.
  bool Watch() {
    return std::ranges::all_of(parts_, [this](Part& part) {
      return part.is_cold || part.position->reader().Watch([this] {
        exchange_.Wake(&exchange_.commons().read_workers);
      });
    });
  }
  void Unwatch() {
    for (Part& part : parts_) {
      if (!part.is_cold) part.position->reader().Unwatch();
    }
  }

  // On the loop.
  void Respond() {
    for (Part& part : parts_) {
      // The rules may have changed while it waited.
      if (part.position != nullptr)
        Note(part, exchange_.caller().Check(security::kRead, part.log.name));
      if (part.result.error == Error::kNone)
        part.result.records.bytes = part.batch.Finish();
    }
    exchange_.RespondNow(response_);
    for (Part& part : parts_) part.batch = {};
  }

  bool may_read_ahead() const {
    return exchange_.commons().held_bytes.load() < kFetchAheadBytes &&
           std::ranges::any_of(parts_, &Part::is_behind);
  }
  // It may block.
  void ReadAhead() {
    const NoLongWaits impatient;
    for (const Part& part : parts_) {
      if (part.is_behind && part.position != nullptr)
        part.position->ReadAhead(part.max_bytes());
    }
  }

 private:
  struct Part {
    const std::string& topic;
    const Fetch::Partition& asked;
    Fetch::Result& result;
    LogRef log;
    Position* position = nullptr;  // The client's. Null after a failure.
    BatchWriter batch;
    bool is_behind = false;  // It has had as much as it asked for.
    bool has_moved = false;  // Its position is where it asked.
    bool is_cold = false;    // Its next records are being fetched.

    size_t max_bytes() const { return std::max(asked.max_bytes, 0); }
  };

  absl::Status FindPosition(const absl::StatusOr<Topics>& topics, Part& part) {
    if (exchange_.version() < Fetch::kFirstServedVersion)
      return Fail(Error::kUnsupportedVersion, "");
    FIRMLOG_ASSIGN_OR_RETURN(const auto* const log,
                             FindLog(exchange_, topics, part.topic,
                                     part.asked.index, security::kRead));
    if (part.asked.offset < 0) return Fail(Error::kOffsetOutOfRange, "");
    Position& position =
        exchange_.client()
            .positions.try_emplace(log->info.id, exchange_.commons().held_bytes)
            .first->second;
    const uint64_t fetch = exchange_.client().fetches;
    if (std::exchange(position.last_fetch, fetch) == fetch)
      return Fail(Error::kInvalidRequest, "it names a partition twice");
    part.log = RefOf(*log);
    // Until a read tells better.
    part.result.start_offset = static_cast<int64_t>(log->info.first_lsn) - 1;
    part.result.end_offset =
        std::max(static_cast<int64_t>(log->info.next_lsn) - 2,
                 std::min(part.asked.offset, INT64_MAX - 1)) +
        1;
    part.position = &position;
    return absl::OkStatus();
  }

  absl::Status ReadOn(Part& part) {
    absl::Status status =
        part.has_moved ? absl::OkStatus()
                       : part.position->MoveTo(
                             exchange_.commons().engine, part.log,
                             static_cast<uint64_t>(part.asked.offset) + 1,
                             std::min(part.max_bytes(), max_bytes_));
    part.has_moved = status.ok();
    if (status.ok()) status = Fill(part);
    part.is_cold = engine::IsBeingFetched(status);
    is_cut_short_ |= !status.ok() && !part.is_cold;
    // The next fetch meets that failure, after the records before it.
    return part.is_cold || part.batch.size() != 0 ? absl::OkStatus() : status;
  }

  absl::Status Fill(Part& part) {
    const size_t others = bytes_ - part.batch.size();
    const size_t limit =
        std::min(part.max_bytes(), max_bytes_ - std::min(others, max_bytes_));
    // The first record goes whatever its size, or the client would never get
    // past it.
    const auto filling = part.position->Fill(part.batch, limit, others == 0);
    bytes_ = others + part.batch.size();
    FIRMLOG_RETURN_IF_ERROR(filling.status());
    is_cut_short_ |= filling->is_full;
    part.is_behind = filling->is_full && limit == part.max_bytes();
    part.result.start_offset =
        static_cast<int64_t>(filling->progress.first_lsn) - 1;
    part.result.end_offset =
        static_cast<int64_t>(filling->progress.next_lsn) - 1;
    return absl::OkStatus();
  }

  void Note(Part& part, const absl::Status& status) {
    if (status.ok()) return;
    is_cut_short_ = true;
    part.position = nullptr;
    part.result = {.index = part.result.index, .error = CodeOf(status)};
    if (part.log.id != 0 &&
        part.result.error == Error::kUnknownTopicOrPartition)
      exchange_.commons().directory.Forget(part.topic);
  }

  Exchange& exchange_;
  const Fetch::Request& request_;
  Fetch::Response response_;
  const size_t max_bytes_;
  std::vector<Part> parts_;
  size_t bytes_ = 0;
  size_t counted_bytes_ = 0;
  bool is_cut_short_ = false;
};

}  // namespace

net::Routine Serve(Exchange& exchange, Fetch::Request& request) {
  using Clock = std::chrono::steady_clock;
  Commons& commons = exchange.commons();
  if (request.session_id != 0 && request.session_epoch > 0) {
    exchange.Respond(Fetch::Response{.error = Error::kFetchSessionIdNotFound});
    co_return absl::OkStatus();
  }
  const Clock::time_point deadline =
      Clock::now() +
      std::min<net::Millis>(net::Millis(request.max_wait_ms), kMaxFetchWait);
  co_await exchange.MoveTo(&commons.read_workers);
  std::optional<Topics> recent = commons.directory.Recall(request.topics);
  const absl::StatusOr<Topics> topics =
      recent ? *std::move(recent)
             : commons.directory.Load(NamesOf(request.topics),
                                      {exchange.caller()});
  Fetching fetching(exchange, request);
  fetching.Open(topics);
  fetching.Read();
  const auto may_wait = [&] {
    return !exchange.interrupted() && Clock::now() < deadline;
  };
  while (!fetching.has_enough() && may_wait()) {
    co_await exchange.MoveTo(nullptr);
    exchange.Hold(fetching.TakeGrowth());
    exchange.WakeAfter(fetching.awaits_bucket()
                           ? kColdPollInterval
                           : std::chrono::ceil<net::Millis>(std::max(
                                 deadline - Clock::now(), Clock::duration(0))));
    if (may_wait() && fetching.Watch()) co_await exchange.Wait();
    fetching.Unwatch();
    if (!may_wait()) break;
    if (exchange.on_loop()) co_await exchange.MoveTo(&commons.read_workers);
    fetching.Read();
  }
  if (!exchange.on_loop()) co_await exchange.MoveTo(nullptr);
  fetching.Respond();
  if (fetching.may_read_ahead()) {
    co_await exchange.MoveTo(&commons.read_workers);
    fetching.ReadAhead();
  }
  co_return absl::OkStatus();
}

}  // namespace firmlog::kafka
