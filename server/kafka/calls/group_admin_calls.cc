// Listing, describing and deleting groups. Every cursor is some group's offset.

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/match.h"
#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/kafka/calls/calls.h"
#include "server/kafka/topics/committed_offset.h"
#include "server/kafka/topics/names.h"

namespace firmlog::kafka {
namespace {

using engine::ListedLog;

constexpr char kEmptyState[] = "Empty";
constexpr char kConsumerType[] = "consumer";

// The logs that the caller may read, and that have offsets of a group, by its
// id.
using OffsetLogs = std::map<std::string, std::vector<LogRef>>;

// For `groups`, or all if that is null. The result borrows from `topics`.
absl::StatusOr<OffsetLogs> FindOffsets(Exchange& exchange,
                                       const std::vector<std::string>* groups,
                                       Topics& topics) {
  std::set<std::string> cursors;
  for (const std::string& id :
       groups != nullptr ? std::span(*groups) : std::span<const std::string>())
    cursors.insert(CursorOf(id));
  // Each cursor that is left has its group's id as its name.
  const auto reduce = [&](ListedLog& log) {
    std::vector<engine::ListedCursor> all = std::exchange(log.cursors, {});
    if (!exchange.caller().May(security::kRead, log.info.name)) return;
    for (const engine::ListedCursor& cursor : all) {
      if (groups == nullptr || cursors.contains(cursor.name))
        log.cursors.push_back({OffsetOf(cursor).group});
    }
  };
  FIRMLOG_ASSIGN_OR_RETURN(
      topics, exchange.commons().directory.LoadAll(
                  {.caller = exchange.caller(),
                   .cursor = cursors.size() == 1 ? *cursors.begin() : "",
                   .reduce = reduce}));
  OffsetLogs logs;
  for (const auto& [name, topic] : topics) {
    for (const ListedLog& log : topic->partitions) {
      for (const engine::ListedCursor& cursor : log.cursors)
        logs[cursor.name].push_back(RefOf(log));
    }
  }
  return logs;
}

absl::Status DeleteOffset(Exchange& exchange, LogRef log,
                          const std::string& group) {
  const std::string cursor = CursorOf(group);
  const absl::Status status =
      exchange.commons().engine.DeleteCursor(log, cursor).Wait();
  return HasReason(status, Reason::kCursorNotFound) ? absl::OkStatus() : status;
}

Error DeleteGroup(Exchange& exchange, const std::string& id,
                  const std::vector<LogRef>& logs) {
  Coordinator& coordinator = exchange.commons().coordinator;
  const Error error =
      coordinator.With(id, exchange.caller(), [](Group& group, Instant) {
        return group.size() == 0 ? Error::kNone : Error::kNonEmptyGroup;
      });
  if (error != Error::kNone) return error;
  if (!std::ranges::all_of(logs, [&](LogRef log) {
        return exchange.caller().Check(security::kAdmin, log.name).ok();
      })) {
    return Error::kGroupAuthorizationFailed;
  }
  for (const LogRef log : logs) {
    if (const absl::Status status = DeleteOffset(exchange, log, id);
        !status.ok())
      return CodeOf(status, Role::kCoordinator);
  }
  return coordinator.EraseIfIdle(id) || !logs.empty() ? Error::kNone
                                                      : Error::kGroupIdNotFound;
}

bool Matches(const std::vector<std::string>& wanted, const std::string& value) {
  return wanted.empty() ||
         std::ranges::any_of(wanted, [&value](const std::string& each) {
           return absl::EqualsIgnoreCase(each, value);
         });
}

}  // namespace

DescribeGroups::Response Serve(Exchange& exchange,
                               DescribeGroups::Request& request) {
  DropRepeats(request.groups);
  Topics topics;
  const absl::StatusOr<OffsetLogs> offsets =
      FindOffsets(exchange, &request.groups, topics);
  DescribeGroups::Response response;
  for (const std::string& id : request.groups) {
    DescribeGroups::Group& described = response.groups.emplace_back();
    const Error error = exchange.commons().coordinator.With(
        id, exchange.caller(), [&](Group& group, Instant) {
          described = group.Describe();
          return CodeOf(offsets.status(), Role::kCoordinator);
        });
    if (error != Error::kNone) {
      described = {error};
    } else if (described.protocol_type.empty()) {
      described = offsets->contains(id)
                      ? DescribeGroups::Group{.state = kEmptyState,
                                              .protocol_type = kConsumerType}
                      : DescribeGroups::Group{.state = "Dead"};
    }
    described.id = id;
  }
  return response;
}

ListGroups::Response Serve(Exchange& exchange, ListGroups::Request& request) {
  std::map<std::string, ListGroups::Group> groups;
  const Error error = exchange.commons().coordinator.ForEach(
      exchange.caller(), [&groups](const std::string& id, const Group& group) {
        if (!group.protocol_type().empty())
          groups[id] = {id, group.protocol_type(), group.state_name()};
      });
  // Clients ask every member, and add up the answers.
  if (error == Error::kNotCoordinator) {
    return {exchange.commons().roster().leader == kNoBroker
                ? Error::kCoordinatorNotAvailable
                : Error::kNone};
  }
  if (error != Error::kNone) return {error};
  Topics topics;
  const absl::StatusOr<OffsetLogs> offsets =
      FindOffsets(exchange, nullptr, topics);
  if (!offsets.ok()) return {Error::kCoordinatorNotAvailable};
  for (const auto& [id, logs] : *offsets)
    groups.try_emplace(id, ListGroups::Group{id, kConsumerType, kEmptyState});
  ListGroups::Response response;
  if (!Matches(request.types, ListGroups::kType)) return response;
  std::map<std::string, bool> wanted;  // By state.
  for (auto& [id, group] : groups) {
    if (!wanted.contains(group.state))
      wanted[group.state] = Matches(request.states, group.state);
    if (wanted[group.state]) response.groups.push_back(std::move(group));
  }
  return response;
}

DeleteGroups::Response Serve(Exchange& exchange,
                             DeleteGroups::Request& request) {
  Topics topics;
  absl::StatusOr<OffsetLogs> offsets =
      FindOffsets(exchange, &request.groups, topics);
  DropRepeats(request.groups);
  DeleteGroups::Response response;
  for (const std::string& id : request.groups) {
    response.results.push_back(
        {id, offsets.ok() ? DeleteGroup(exchange, id, (*offsets)[id])
                          : CodeOf(offsets.status(), Role::kCoordinator)});
  }
  return response;
}

OffsetDelete::Response Serve(Exchange& exchange,
                             OffsetDelete::Request& request) {
  std::set<std::string> subscribed;
  const Error error = exchange.commons().coordinator.With(
      request.group, exchange.caller(), [&subscribed](Group& group, Instant) {
        subscribed = group.topics();
        return Error::kNone;
      });
  if (error != Error::kNone) return {error};
  const absl::StatusOr<Topics> topics = exchange.commons().directory.Load(
      NamesOf(request.topics), {exchange.caller()});
  OffsetDelete::Response response{
      .topics = ResultsFor<PartitionError>(request.topics)};
  ForEachPartition(
      request.topics, response.topics,
      [&](const auto& topic, int32_t index, auto& result) {
        const auto log =
            FindLog(exchange, topics, topic, index, security::kAdmin);
        result.error =
            log.ok() && subscribed.contains(topic)
                ? Error::kGroupSubscribedToTopic
                : CodeOf(log.ok() ? DeleteOffset(exchange, RefOf(**log),
                                                 request.group)
                                  : log.status(),
                         Role::kCoordinator);
      });
  return response;
}

}  // namespace firmlog::kafka
