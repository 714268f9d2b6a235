#include "server/kafka/topics/topic_admin.h"

#include <vector>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "server/kafka/topics/names.h"

namespace firmlog::kafka {
namespace {

using engine::ListedLog;

std::vector<std::string> NewLogsOf(const Topic& topic, int32_t partitions) {
  if (partitions == 1) return {PlainLogOf(topic.name)};
  std::vector<std::string> names;
  for (auto index = static_cast<int32_t>(topic.partitions.size());
       index < partitions; ++index) {
    names.push_back(NumberedLogOf(topic.name, index));
  }
  return names;
}

// So that a refusal comes before any partition has changed.
absl::Status CheckUnguarded(const Topic& topic) {
  for (const ListedLog& log : topic.partitions) {
    const bool is_protected = log.info.settings.is_protected;
    if (is_protected || log.info.fence_token != 0) {
      return Fail(Error::kPolicyViolation,
                  absl::StrFormat("log %s is %s", Quote(log.info.name),
                                  is_protected ? "protected" : "fenced"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckMayCreate(security::Caller& caller, const Topic& topic,
                            int32_t partitions) {
  FIRMLOG_RETURN_IF_ERROR(CheckTopicName(topic.name));
  if (partitions < 1 || partitions > kMaxPartitions) {
    return Fail(
        Error::kInvalidPartitions,
        absl::StrFormat("a topic has from 1 to %d partitions", kMaxPartitions));
  }
  for (const std::string& name : NewLogsOf(topic, partitions)) {
    FIRMLOG_RETURN_IF_ERROR(caller.Check(security::kAdmin, name));
  }
  return absl::OkStatus();
}

absl::Status TopicAdmin::Create(const Order& order, int32_t partitions,
                                const TopicConfig& config) {
  return Change(order, [&](const Topic& topic) {
    if (!topic.partitions.empty()) {
      return Fail(
          Error::kTopicAlreadyExists,
          absl::StrFormat("topic %s already exists", Quote(topic.name)));
    }
    FIRMLOG_RETURN_IF_ERROR(CheckMayCreate(order.caller, topic, partitions));
    return AddPartitions(order, topic, partitions, config);
  });
}

absl::Status TopicAdmin::Grow(const Order& order, int32_t partitions) {
  return Change(order, [&](const Topic& topic) {
    FIRMLOG_RETURN_IF_ERROR(topic.CheckAll(order.caller, security::kAdmin));
    if (partitions <= std::ssize(topic.partitions)) {
      return Fail(
          Error::kInvalidPartitions,
          absl::StrFormat(
              "topic %s has %d partitions already, and can only gain more",
              Quote(topic.name), topic.partitions.size()));
    }
    FIRMLOG_RETURN_IF_ERROR(CheckMayCreate(order.caller, topic, partitions));
    return AddPartitions(order, topic, partitions, topic.config);
  });
}

absl::Status TopicAdmin::Reconfigure(
    const Order& order, absl::FunctionRef<absl::Status(TopicConfig&)> change) {
  return Change(order, [&](const Topic& topic) {
    FIRMLOG_RETURN_IF_ERROR(topic.CheckAll(order.caller, security::kAdmin));
    TopicConfig config = topic.config;
    FIRMLOG_RETURN_IF_ERROR(change(config));
    FIRMLOG_RETURN_IF_ERROR(CheckUnguarded(topic));
    if (order.only_validates) return absl::OkStatus();
    const std::string note = config.NoteFor(topic.name);
    const auto update = [&](const ListedLog& log) {
      const LogSettings settings = config.AppliedTo(log.info.settings);
      return engine_.UpdateLog(
          RefOf(log),
          {settings.max_age_seconds, settings.max_bytes, settings.when_full},
          note);
    };
    std::vector<engine::PendingOr<LogInfo>> updates;
    for (const ListedLog& log : std::span(topic.partitions).subspan(1)) {
      if (Exists(log)) updates.push_back(update(log));
    }
    AwaitAll(updates);
    for (auto& each : updates) FIRMLOG_RETURN_IF_ERROR(each.Take().status());
    // The first partition speaks for the topic.
    return update(topic.partitions[0]).Wait().status();
  });
}

absl::Status TopicAdmin::Delete(const Order& order) {
  return Change(order, [&](const Topic& topic) {
    FIRMLOG_RETURN_IF_ERROR(topic.CheckAll(order.caller, security::kAdmin));
    FIRMLOG_RETURN_IF_ERROR(CheckUnguarded(topic));
    return DeleteLogs(topic.partitions);
  });
}

absl::Status TopicAdmin::Change(
    const Order& order, absl::FunctionRef<absl::Status(const Topic&)> change) {
  if (const Topic unseen{order.topic}; !unseen.IsVisibleTo(order.caller))
    return unseen.CheckAll(order.caller, security::kAdmin);
  const std::lock_guard lock(mutex_);
  FIRMLOG_ASSIGN_OR_RETURN(const Topics topics,
                           directory_.Load({&order.topic, 1}, {order.caller}));
  absl::Status status = change(*topics.at(order.topic));
  directory_.Forget(order.topic);
  return status;
}

// Until the lowest is made, the others are strays, which no client sees.
absl::Status TopicAdmin::AddPartitions(const Order& order, const Topic& topic,
                                       int32_t partitions,
                                       const TopicConfig& config) {
  for (const ListedLog& stray : topic.strays) {
    FIRMLOG_RETURN_IF_ERROR(
        order.caller.Check(security::kAdmin, stray.info.name));
    if (stray.note.empty() || stray.info.next_lsn != 1) {
      return Fail(Error::kPolicyViolation,
                  absl::StrFormat("log %s exists, and would be taken for a "
                                  "partition: delete it first",
                                  Quote(stray.info.name)));
    }
  }
  if (order.only_validates) return absl::OkStatus();
  FIRMLOG_RETURN_IF_ERROR(DeleteLogs(topic.strays));

  const LogSettings settings = config.AppliedTo(
      topic.partitions.empty() ? LogSettings()
                               : topic.partitions[0].info.settings);
  const std::string note = config.NoteFor(topic.name);
  const std::vector<std::string> names = NewLogsOf(topic, partitions);
  std::vector<engine::PendingOr<LogInfo>> creations;
  for (const std::string& name : std::span(names).subspan(1))
    creations.push_back(engine_.CreateLog(name, settings, note));
  AwaitAll(creations);
  absl::Status status;
  std::vector<ListedLog> made;
  for (auto& creation : creations) {
    absl::StatusOr<LogInfo> info = creation.Take();
    status.Update(info.status());
    if (info.ok()) made.push_back({*std::move(info)});
  }
  if (status.ok())
    status = engine_.CreateLog(names[0], settings, note).Wait().status();
  if (!status.ok() && DetailOf(status).outcome == Outcome::kNotWritten)
    DeleteLogs(made).IgnoreError();
  return status;
}

// The highest first, so that no log with records is left as a stray.
absl::Status TopicAdmin::DeleteLogs(std::span<const ListedLog> logs) {
  std::vector<engine::Pending<absl::Status>> deletions;
  for (size_t i = logs.size(); i > 0; --i) {
    if (Exists(logs[i - 1]))
      deletions.push_back(engine_.DeleteLog(RefOf(logs[i - 1]), 0));
  }
  AwaitAll(deletions);
  for (auto& deletion : deletions) FIRMLOG_RETURN_IF_ERROR(deletion.Take());
  return absl::OkStatus();
}

}  // namespace firmlog::kafka
