// Making, growing, trimming and deleting topics.

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "pmem/check.h"
#include "server/kafka/calls/calls.h"
#include "server/kafka/topics/names.h"

namespace firmlog::kafka {
namespace {

TopicResult ResultOf(const std::string& topic, const absl::Status& status) {
  return {topic, CodeOf(status, Role::kController), MessageOf(status)};
}

absl::Status CannotAssign() {
  return Fail(
      Error::kInvalidReplicaAssignment,
      "every member has every partition, so replicas cannot be assigned");
}

absl::StatusOr<CreateTopics::Result> CreateTopic(
    Exchange& exchange, const CreateTopics::Topic& topic, bool only_validates) {
  Commons& commons = exchange.commons();
  const Roster roster = commons.roster();
  if (!topic.assignments.empty()) return CannotAssign();
  if (topic.replicas != -1 &&
      (topic.replicas < 1 ||
       std::cmp_greater(topic.replicas, roster.members))) {
    return Fail(
        Error::kInvalidReplicationFactor,
        absl::StrFormat(
            "the replication factor cannot be %d, as there are %d daemons",
            topic.replicas, roster.members));
  }
  TopicConfig config;
  for (const ConfigChange& change : topic.configs)
    FIRMLOG_RETURN_IF_ERROR(config.Change(change, roster.min_in_sync));
  CreateTopics::Result result{{topic.name},
                              topic.partitions == -1
                                  ? std::max(commons.auto_partitions, 1)
                                  : topic.partitions,
                              static_cast<int16_t>(roster.members)};
  FIRMLOG_RETURN_IF_ERROR(
      commons.admin.Create({exchange.caller(), topic.name, only_validates},
                           result.partitions, config));
  for (const Config& each : config.Describe()) result.configs.push_back({each});
  return result;
}

absl::StatusOr<int64_t> TrimPartition(Exchange& exchange,
                                      const absl::StatusOr<Topics>& topics,
                                      const std::string& topic,
                                      const DeleteRecords::Partition& asked) {
  FIRMLOG_ASSIGN_OR_RETURN(
      const auto* const log,
      FindLog(exchange, topics, topic, asked.index, security::kAdmin));
  if (!topics->at(topic)->config.deletes())
    return Fail(Error::kPolicyViolation, "");
  if (asked.offset < DeleteRecords::kToTheEnd)
    return Fail(Error::kOffsetOutOfRange, "");
  const uint64_t lsn = asked.offset == DeleteRecords::kToTheEnd
                           ? log->info.next_lsn
                           : static_cast<uint64_t>(asked.offset) + 1;
  FIRMLOG_ASSIGN_OR_RETURN(const TrimResult result,
                           exchange.commons().engine.Trim(RefOf(*log), lsn, 0));
  // A cursor or a queue holds some of them.
  if (result.first_lsn < lsn) return Fail(Error::kPolicyViolation, "");
  return result.first_lsn - 1;
}

}  // namespace

CreateTopics::Response Serve(Exchange& exchange,
                             CreateTopics::Request& request) {
  CreateTopics::Response response;
  for (const CreateTopics::Topic& topic : request.topics) {
    const auto result = CreateTopic(exchange, topic, request.only_validates);
    response.topics.push_back(result.value_or(
        CreateTopics::Result{ResultOf(topic.name, result.status())}));
  }
  return response;
}

CreatePartitions::Response Serve(Exchange& exchange,
                                 CreatePartitions::Request& request) {
  CreatePartitions::Response response;
  for (const CreatePartitions::Topic& topic : request.topics) {
    const absl::Status status =
        topic.assignments.empty()
            ? exchange.commons().admin.Grow(
                  {exchange.caller(), topic.name, request.only_validates},
                  topic.partitions)
            : CannotAssign();
    response.topics.push_back({ResultOf(topic.name, status)});
  }
  return response;
}

DeleteTopics::Response Serve(Exchange& exchange,
                             DeleteTopics::Request& request) {
  DeleteTopics::Response response;
  for (const std::string& topic : request.topics) {
    response.topics.push_back({ResultOf(
        topic, exchange.commons().admin.Delete({exchange.caller(), topic}))});
  }
  return response;
}

DeleteRecords::Response Serve(Exchange& exchange,
                              DeleteRecords::Request& request) {
  const absl::StatusOr<Topics> topics = exchange.commons().directory.Load(
      NamesOf(request.topics), {exchange.caller()});
  DeleteRecords::Response response{
      ResultsFor<DeleteRecords::Result>(request.topics)};
  ForEachPartition(request.topics, response.topics,
                   [&](const auto& topic, const auto& partition, auto& result) {
                     const absl::StatusOr<int64_t> start =
                         TrimPartition(exchange, topics, topic, partition);
                     result = {result.index, start.value_or(-1),
                               CodeOf(start.status())};
                   });
  return response;
}

DescribeLogDirs::Response Serve(Exchange& exchange,
                                DescribeLogDirs::Request& request) {
  std::set<std::pair<std::string, int32_t>> asked;
  for (const auto& [name, indexes] :
       request.topics.value_or(ByTopic<int32_t>())) {
    if (!CheckTopicName(name).ok()) continue;
    for (const int32_t index : indexes) asked.emplace(name, index);
  }
  const absl::StatusOr<Topics> topics = exchange.commons().directory.LoadAll(
      {.caller = exchange.caller(), .allow_stale = true});
  DescribeLogDirs::Directory directory{
      .error = topics.ok() ? Error::kNone : Error::kStorageError,
      .name = "firmlog"};
  for (const auto& [name, topic] : topics.value_or(Topics())) {
    TopicOf<DescribeLogDirs::Size> sizes{name};
    for (int32_t index = 0; index < std::ssize(topic->partitions); ++index) {
      const LogInfo& log = topic->partitions[index].info;
      if ((!request.topics || asked.contains({name, index})) &&
          exchange.caller().May(security::kAnyRight, log.name)) {
        sizes.partitions.push_back(
            {index, static_cast<int64_t>(log.stored_bytes)});
      }
    }
    if (!sizes.partitions.empty()) directory.topics.push_back(std::move(sizes));
  }
  return {{std::move(directory)}};
}

}  // namespace firmlog::kafka
