// Committed offsets, which are cursors.

#include <algorithm>
#include <chrono>
#include <list>
#include <map>
#include <utility>
#include <vector>

#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "pmem/check.h"
#include "server/kafka/calls/calls.h"
#include "server/kafka/exchange/gate.h"
#include "server/kafka/topics/committed_offset.h"
#include "server/kafka/topics/names.h"
#include "server/wire/append_rights.h"

namespace firmlog::kafka {
namespace {

std::chrono::sys_seconds Now() {
  return std::chrono::floor<std::chrono::seconds>(
      std::chrono::system_clock::now());
}

// The cursors of one request. For the loop's thread.
class Committing {
 public:
  Committing(Exchange& exchange, const OffsetCommit::Request& request)
      : exchange_(exchange),
        request_(request),
        cursor_(CursorOf(request.group)),
        response_{ResultsFor<PartitionError>(request.topics)} {}

  void Plan(const absl::StatusOr<Topics>& topics) {
    ForEachPartition(
        request_.topics, response_.topics,
        [&](const auto& topic, const auto& partition, auto& result) {
          Part part{&topic, &partition, &result};
          result.error = CodeOf(Prepare(topics, part), Role::kCoordinator);
          if (result.error != Error::kNone) return;
          if (due_.empty() || due_.back().size() == kMaxCommitParts)
            due_.emplace_back();
          due_.back().push_back(std::move(part));
        });
  }

  bool has_due() const { return !due_.empty(); }
  // True once, if some are due again because cursors are at a limit.
  bool TakeNeedOfRoom() {
    const bool needs = std::exchange(needs_room_, false);
    has_made_room_ |= needs;
    return needs;
  }
  bool has_unanswered() const { return !entries_.empty(); }
  OffsetCommit::Response& response() { return response_; }

  // Under the coordinator's lock, so that a partition's next owner finds it.
  void SubmitDue() {
    const Error error = exchange_.commons().coordinator.With(
        request_.group, exchange_.caller(), [this](Group& group, Instant now) {
          const Error refusal = group.CheckCommit(request_.member, now);
          if (refusal != Error::kNone) return refusal;
          for (std::vector<Part>& parts : std::exchange(due_, {}))
            Submit(std::move(parts));
          exchange_.gate().Flush();
          return Error::kNone;
        });
    for (const std::vector<Part>& parts : std::exchange(due_, {})) {
      for (const Part& part : parts) part.result->error = error;
    }
  }

 private:
  struct Part {
    const std::string* topic;
    const OffsetCommit::Partition* asked;
    PartitionError* result;
    engine::CursorMove move;
    std::string note;
  };

  struct Entry final : Gate::Submission {
    void OnAnswered() override { committing->Conclude(*this); }

    Committing* committing = nullptr;
    std::list<Entry>::iterator place;
    std::vector<Part> parts;
    engine::Commit moves;
  };

  absl::Status Prepare(const absl::StatusOr<Topics>& topics, Part& part) {
    FIRMLOG_ASSIGN_OR_RETURN(const auto* const log,
                             FindLog(exchange_, topics, *part.topic,
                                     part.asked->index, security::kRead));
    if (part.asked->metadata.size() > kMaxOffsetMetadataBytes)
      return Fail(Error::kOffsetMetadataTooLarge, "");
    FIRMLOG_ASSIGN_OR_RETURN(
        part.move.rights,
        server::CursorRightsOf(exchange_.caller(), log->info.name));
    part.move.log = RefOf(*log);
    part.move.name = cursor_;
    part.move.update.next_lsn =
        static_cast<uint64_t>(std::max<int64_t>(part.asked->offset, 0)) + 1;
    return absl::OkStatus();
  }

  void Submit(std::vector<Part> parts) {
    Entry& entry = entries_.emplace_back();
    entry.committing = this;
    entry.place = std::prev(entries_.end());
    entry.parts = std::move(parts);
    for (Part& part : entry.parts) {
      part.move.note = part.note =
          NoteOf({request_.group, part.asked->offset, part.asked->metadata,
                  Now().time_since_epoch().count()},
                 part.move.update.next_lsn);
      entry.moves.cursors.push_back(part.move);
    }
    entry.commit = &entry.moves;
    exchange_.gate().Submit(entry);
  }

  void Conclude(Entry& entry) {
    const absl::Status& status = entry.status;
    for (Part& part : entry.parts) {
      if (!status.ok() && !absl::IsUnavailable(status) &&
          entry.parts.size() > 1) {
        due_.push_back({std::move(part)});  // To learn whose fault it is.
      } else if (HasReason(status, Reason::kLimitReached) && !has_made_room_) {
        needs_room_ = true;
        due_.push_back({std::move(part)});
      } else if (HasReason(status, Reason::kOutOfRange)) {
        // Kafka takes any offset, but a cursor stays within its log.
        part.move.update.next_lsn = DetailOf(status).actual;
        due_.push_back({std::move(part)});
      } else {
        part.result->error = CodeOf(status, Role::kCoordinator);
        if (part.result->error == Error::kUnknownTopicOrPartition)
          exchange_.commons().directory.Forget(*part.topic);
      }
    }
    entries_.erase(entry.place);
    if (entries_.empty()) exchange_.WakeNow();
  }

  Exchange& exchange_;
  const OffsetCommit::Request& request_;
  const std::string cursor_;
  OffsetCommit::Response response_;
  std::vector<std::vector<Part>> due_;  // Each is to be one entry.
  std::list<Entry> entries_;
  bool needs_room_ = false;
  bool has_made_room_ = false;
};

OffsetFetch::Result OffsetIn(const engine::ListedLog& log, int32_t index) {
  if (log.cursors.empty()) return {index};
  CommittedOffset committed = OffsetOf(log.cursors[0]);
  return {index, committed.offset, std::move(committed.metadata)};
}

ByTopic<OffsetFetch::Result> AllOffsets(const Topics& topics,
                                        security::Caller& caller) {
  ByTopic<OffsetFetch::Result> all;
  for (const auto& [name, topic] : topics) {
    all.push_back({name});
    for (int32_t index = 0; index < std::ssize(topic->partitions); ++index) {
      const engine::ListedLog& log = topic->partitions[index];
      if (!log.cursors.empty() && caller.May(security::kRead, log.info.name))
        all.back().partitions.push_back(OffsetIn(log, index));
    }
    if (all.back().partitions.empty()) all.pop_back();
  }
  return all;
}

}  // namespace

net::Routine Serve(Exchange& exchange, OffsetCommit::Request& request) {
  Commons& commons = exchange.commons();
  absl::StatusOr<Topics> topics = Topics();
  if (std::optional<Topics> recent = commons.directory.Recall(request.topics)) {
    topics = *std::move(recent);
  } else {
    co_await exchange.MoveTo(&commons.control_workers);
    topics =
        commons.directory.Load(NamesOf(request.topics), {exchange.caller()});
    co_await exchange.MoveTo(nullptr);
  }
  Committing committing(exchange, request);
  committing.Plan(topics);
  while (committing.has_due()) {
    while (!exchange.gate().Admits(exchange)) co_await exchange.Wait();
    committing.SubmitDue();
    while (committing.has_unanswered()) co_await exchange.Wait();
    if (!committing.TakeNeedOfRoom()) continue;
    co_await exchange.MoveTo(&commons.admin_workers);
    commons.offset_expiry.Run(Now());
    co_await exchange.MoveTo(nullptr);
  }
  exchange.Respond(committing.response());
  co_return absl::OkStatus();
}

OffsetFetch::Response Serve(Exchange& exchange, OffsetFetch::Request& request) {
  Directory& directory = exchange.commons().directory;
  const Directory::Query query{.caller = exchange.caller(),
                               .cursor = CursorOf(request.group)};
  const absl::StatusOr<Topics> topics =
      request.topics ? directory.Load(NamesOf(*request.topics), query)
                     : directory.LoadAll(query);
  OffsetFetch::Response response{
      .error = exchange.caller().CheckKnown().ok()
                   ? CodeOf(topics.status(), Role::kCoordinator)
                   : Error::kGroupAuthorizationFailed};
  if (!request.topics) {
    if (response.error == Error::kNone)
      response.topics = AllOffsets(*topics, exchange.caller());
    return response;
  }
  response.topics = ResultsFor<OffsetFetch::Result>(*request.topics);
  std::map<uint64_t, int> answers;  // By log.
  ForEachPartition(
      *request.topics, response.topics,
      [&](const auto& topic, int32_t index, auto& result) {
        const auto log =
            FindLog(exchange, topics, topic, index, security::kRead);
        if (response.error != Error::kNone) {
          result.error = response.error;
        } else if (log.ok()) {
          result = OffsetIn(**log, index);
          // Repeats could make a small request's response large.
          if (!result.metadata.empty() && ++answers[(*log)->info.id] > 2)
            result = {.index = index, .error = Error::kInvalidRequest};
        } else if (HasReason(log.status(), Reason::kPermissionDenied)) {
          result.error = Error::kTopicAuthorizationFailed;
        }
      });
  return response;
}

}  // namespace firmlog::kafka
