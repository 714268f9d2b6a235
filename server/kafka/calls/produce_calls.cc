// Producers, and their batches.

#include <algorithm>
#include <list>
#include <utility>

#include "absl/hash/hash.h"
#include "absl/strings/str_cat.h"
#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "pmem/check.h"
#include "server/engine/base/entropy.h"
#include "server/kafka/calls/calls.h"
#include "server/kafka/exchange/gate.h"
#include "server/kafka/protocol/record_batch.h"

namespace firmlog::kafka {
namespace {

// After unpacking about this much, a request lets the loop serve others.
constexpr size_t kSliceBytes = size_t{1} << 20;

// The batches of one request. For the loop's thread.
class Producing {
 public:
  Producing(Exchange& exchange, const Produce::Request& request)
      : exchange_(exchange),
        request_(request),
        response_{ResultsFor<Produce::Result>(request.topics)} {
    ForEachPartition(
        request.topics, response_.topics,
        [this](const auto& topic, const auto& partition, auto& result) {
          batches_.emplace_back(*this, topic, partition, result);
        });
    next_ = batches_.begin();
  }

  absl::Status CheckForm() const {
    if (exchange_.version() < Produce::kFirstServedVersion) {
      return Fail(Error::kUnsupportedVersion,
                  "this client is from before Kafka 0.11");
    }
    if (request_.transactional_id) return NoTransactions();
    return request_.acks >= -1 && request_.acks <= 1
               ? absl::OkStatus()
               : Fail(Error::kInvalidRequiredAcks, "acks is not all, 0 or 1");
  }

  bool has_unsubmitted() const { return next_ != batches_.end(); }
  bool has_unanswered() const { return unanswered_ != 0; }
  bool has_failed() const { return has_failed_; }
  Produce::Response& response() { return response_; }

  // Checks all that needs no unpacking.
  void Admit(const absl::StatusOr<Topics>& topics) {
    for (Batch& batch : batches_) {
      // Even one that is refused comes before the next.
      if (batch.header.producer_id >= 0) Number(batch);
      batch.status = Address(topics, batch);
    }
  }

  bool next_is_slow() const {
    return !next_->is_unpacked && next_->status.ok() &&
           next_->header.is_slow_to_unpack();
  }
  // Any thread.
  void UnpackNext() {
    Batch& batch = *next_;
    if (std::exchange(batch.is_unpacked, true) || !batch.status.ok()) return;
    batch.status = UnpackBatch(batch.partition.records.bytes, batch.needs_keys,
                               batch.packed);
    batch.records = batch.packed;
  }

  void SubmitSlice() {
    for (size_t bytes = 0;
         has_unsubmitted() && bytes < kSliceBytes && !next_is_slow();) {
      UnpackNext();
      Batch& batch = *next_++;
      ++unanswered_;
      bytes += sizeof(batch) + std::max(batch.packed.size(),
                                        batch.partition.records.bytes.size());
      if (batch.status.ok()) {
        exchange_.gate().Submit(batch);
        continue;
      }
      bytes += kSliceBytes / 4;  // It may have been a bomb.
      exchange_.commons().engine.CountRefusal(batch.status);
      Conclude(batch);
    }
  }

 private:
  struct Batch final : Gate::Submission {
    Batch(Producing& whole, const std::string& name,
          const Produce::Partition& part, Produce::Result& to_fill)
        : producing(whole), topic(name), partition(part), answer(to_fill) {}

    void OnAnswered() override {
      producing.Conclude(*this);
      if (!producing.has_unanswered() && !producing.has_unsubmitted())
        producing.exchange_.WakeNow();
    }

    Producing& producing;
    const std::string& topic;
    const Produce::Partition& partition;
    Produce::Result& answer;
    const BatchHeader header = HeaderOf(partition.records.bytes);
    const size_t place = absl::HashOf(topic, partition.index);
    bool needs_keys = false;
    bool is_unpacked = false;
    std::string packed;
    std::string producer_name;
  };

  absl::Status Address(const absl::StatusOr<Topics>& topics, Batch& batch) {
    FIRMLOG_ASSIGN_OR_RETURN(const auto* const log,
                             FindLog(exchange_, topics, batch.topic,
                                     batch.partition.index, security::kAppend));
    const TopicConfig& config = topics->at(batch.topic)->config;
    if (batch.partition.records.bytes.size() > config.max_batch_bytes()) {
      return Refusal(Reason::kTooLarge,
                     "the batch is over the topic's max.message.bytes");
    }
    batch.needs_keys = config.compacts();
    batch.log = RefOf(*log);
    batch.rules = RecordRules::kStored;
    return absl::OkStatus();
  }

  void Number(Batch& batch) {
    const BatchHeader& header = batch.header;
    batch.producer = batch.producer_name = absl::StrCat(
        std::string(1, kTemporaryProducerPrefix), "kafka:", header.producer_id);
    auto& openings = exchange_.client().openings;
    if (openings.size() > kMaxRequestElements) openings.clear();
    const auto [place, is_new] = openings.try_emplace(batch.place);
    Client::Opening& opening = place->second;
    if (is_new || opening.producer_id != header.producer_id ||
        opening.epoch != header.epoch) {
      opening = {header.producer_id, header.epoch, header.sequence};
    }
    batch.wrapping = {static_cast<uint16_t>(header.epoch),
                      static_cast<uint32_t>(header.sequence),
                      header.sequence == opening.sequence};
  }

  void Conclude(Batch& batch) {
    const absl::Status& status = batch.status;
    std::string().swap(batch.packed);
    --unanswered_;
    if (status.ok()) {
      batch.answer.base_offset =
          static_cast<int64_t>(batch.result.first_lsn) - 1;
      exchange_.client().openings.erase(batch.place);
      return;
    }
    has_failed_ = true;
    // Clients take any other error to mean that nothing was written.
    batch.answer.error = DetailOf(status).outcome == Outcome::kUnknown
                             ? Error::kRequestTimedOut
                             : CodeOf(status);
    batch.answer.message = MessageOf(status);
    if (!batch.log.name.empty() &&
        batch.answer.error == Error::kUnknownTopicOrPartition) {
      exchange_.commons().directory.Forget(batch.topic);
    }
  }

  Exchange& exchange_;
  const Produce::Request& request_;
  Produce::Response response_;
  std::list<Batch> batches_;
  std::list<Batch>::iterator next_;
  size_t unanswered_ = 0;
  bool has_failed_ = false;
};

}  // namespace

// Random, so that no id is used twice even by a restored store, and nobody can
// guess another's.
InitProducerId::Response Serve(Exchange& exchange,
                               InitProducerId::Request& request) {
  if (request.transactional_id)
    return {Error::kTransactionalIdAuthorizationFailed};
  if (!exchange.caller().CheckKnown().ok())
    return {Error::kClusterAuthorizationFailed};
  return {Error::kNone,
          static_cast<int64_t>(engine::Entropy(std::nullopt).Next() >> 1), 0};
}

net::Routine Serve(Exchange& exchange, Produce::Request& request) {
  Commons& commons = exchange.commons();
  Producing producing(exchange, request);
  absl::StatusOr<Topics> topics = Topics();
  if (absl::Status status = producing.CheckForm(); !status.ok()) {
    topics = status;
  } else if (std::optional<Topics> recent =
                 commons.directory.Recall(request.topics)) {
    topics = *std::move(recent);
  } else {
    co_await exchange.MoveTo(&commons.control_workers);
    const std::vector<std::string> names = NamesOf(request.topics);
    // A follower's metadata promises topics that it cannot make.
    topics = commons.engine.replicated()
                 ? LoadOrCreate(exchange, names)
                 : commons.directory.Load(names, {exchange.caller()});
    if (!topics.ok() && absl::IsUnavailable(topics.status()))
      topics = Fail(Error::kNotLeader, std::string(topics.status().message()));
    co_await exchange.MoveTo(nullptr);
  }
  producing.Admit(topics);
  while (producing.has_unsubmitted()) {
    while (!exchange.gate().Admits(exchange)) co_await exchange.Wait();
    if (producing.next_is_slow()) {
      co_await exchange.MoveTo(&commons.read_workers);
      producing.UnpackNext();
      co_await exchange.MoveTo(nullptr);
    }
    producing.SubmitSlice();
    if (producing.has_unsubmitted()) co_await exchange.MoveTo(nullptr);
  }
  exchange.LetNextBegin();
  while (producing.has_unanswered()) co_await exchange.Wait();
  if (request.acks != 0) exchange.Respond(producing.response());
  // That is all that can tell a client which takes no answers.
  exchange.client().is_dismissed |= request.acks == 0 && producing.has_failed();
  co_return absl::OkStatus();
}

}  // namespace firmlog::kafka
