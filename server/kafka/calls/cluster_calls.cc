// Where the leader is, and which topics there are.

#include <algorithm>
#include <utility>

#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/kafka/calls/calls.h"
#include "server/kafka/topics/names.h"

namespace firmlog::kafka {
namespace {

Roster RosterFor(Exchange& exchange) {
  // A caller with no rights needs a broker to show its errors, and learns no
  // more.
  Roster roster = exchange.caller().IsKnown()
                      ? exchange.commons().roster()
                      : Roster{.leader = kSingleBrokerId};
  if (roster.brokers.empty()) roster.brokers = {exchange.client().reached};
  // Clients keep asking whoever they are connected to, and this member may be
  // cut off from the others.
  exchange.client().is_dismissed |= roster.leader == kNoBroker;
  return roster;
}

bool WouldCreate(Exchange& exchange, const Topic& topic) {
  const int32_t partitions = exchange.commons().auto_partitions;
  return topic.partitions.empty() && partitions != 0 &&
         CheckMayCreate(exchange.caller(), topic, partitions).ok();
}

absl::StatusOr<Topics> LoadFor(Exchange& exchange,
                               const Metadata::Request& request, bool leads) {
  Directory& directory = exchange.commons().directory;
  const Directory::Query query{.caller = exchange.caller(),
                               .allow_stale = !leads};
  const bool wants_all =
      !request.topics || (exchange.version() == 0 && request.topics->empty());
  if (!wants_all) {
    const std::vector<std::string> names = NamesOf(*request.topics);
    return leads && request.allows_creation ? LoadOrCreate(exchange, names)
                                            : directory.Load(names, query);
  }
  FIRMLOG_ASSIGN_OR_RETURN(Topics topics, directory.LoadAll(query));
  std::erase_if(topics, [&](const auto& entry) {
    return !entry.second->IsVisibleTo(exchange.caller());
  });
  return topics;
}

}  // namespace

absl::StatusOr<Topics> LoadOrCreate(Exchange& exchange,
                                    std::span<const std::string> names) {
  Commons& commons = exchange.commons();
  FIRMLOG_ASSIGN_OR_RETURN(Topics topics,
                           commons.directory.Load(names, {exchange.caller()}));
  bool has_tried = false;
  for (const auto& [name, topic] : topics) {
    if (!WouldCreate(exchange, *topic)) continue;
    has_tried = true;
    const absl::Status status = commons.admin.Create(
        {exchange.caller(), name}, commons.auto_partitions, {});
    // The others would fare no better.
    if (HasReason(status, Reason::kLimitReached) || absl::IsUnavailable(status))
      break;
  }
  if (!has_tried) return topics;
  return commons.directory.Load(names, {exchange.caller()});
}

Metadata::Response Serve(Exchange& exchange, Metadata::Request& request) {
  const Roster roster = RosterFor(exchange);
  const bool leads = roster.term.has_value();
  Metadata::Response response{.controller = roster.leader};
  if (exchange.caller().IsKnown())
    response.cluster_id = exchange.commons().cluster_id;
  Metadata::Partition partition{.error = roster.leader == kNoBroker
                                             ? Error::kLeaderNotAvailable
                                             : Error::kNone,
                                .leader = roster.leader};
  for (const Broker& broker : roster.brokers) {
    response.brokers.push_back({broker});
    partition.replicas.push_back(broker.id);
  }
  const absl::StatusOr<Topics> topics = LoadFor(exchange, request, leads);
  if (!topics.ok()) {
    // No answer at all is better than a list of no topics.
    exchange.client().is_dismissed = true;
    if (!request.topics) exchange.WithholdResponse();
    for (const Metadata::Name& each :
         request.topics.value_or(std::vector<Metadata::Name>())) {
      response.topics.push_back({Error::kLeaderNotAvailable, each.name});
    }
    return response;
  }
  size_t promised = 0;
  for (const auto& [name, topic] : *topics) {
    size_t count =
        topic->IsVisibleTo(exchange.caller()) ? topic->partitions.size() : 0;
    // Only the leader can make it, and does so at its first records.
    if (!leads && request.allows_creation && promised < kMaxPartitions &&
        WouldCreate(exchange, *topic)) {
      promised += count = exchange.commons().auto_partitions;
    }
    Metadata::Topic& listed =
        response.topics.emplace_back(Metadata::Topic{.name = name});
    if (count == 0)
      listed.error = CodeOf(
          topic->Find(-1, exchange.caller(), security::kAnyRight).status());
    for (partition.index = 0; std::cmp_less(partition.index, count);
         ++partition.index)
      listed.partitions.push_back(partition);
  }
  return response;
}

DescribeCluster::Response Serve(Exchange& exchange,
                                DescribeCluster::Request& /*request*/) {
  if (!exchange.caller().CheckKnown().ok())
    return {Error::kClusterAuthorizationFailed};
  const Roster roster = RosterFor(exchange);
  DescribeCluster::Response response{
      .cluster_id = exchange.commons().cluster_id, .controller = roster.leader};
  for (const Broker& broker : roster.brokers)
    response.brokers.push_back({broker});
  return response;
}

FindCoordinator::Response Serve(Exchange& exchange,
                                FindCoordinator::Request& request) {
  // Clients would retry any error that is about a coordinator.
  if (request.key_type != 0)
    return {CodeOf(NoTransactions()), MessageOf(NoTransactions())};
  if (const absl::Status status = exchange.caller().CheckKnown();
      !status.ok()) {
    return {Error::kGroupAuthorizationFailed, MessageOf(status)};
  }
  const Roster roster = RosterFor(exchange);
  const auto leader =
      std::ranges::find(roster.brokers, roster.leader, &Broker::id);
  if (leader == roster.brokers.end())
    return {Error::kCoordinatorNotAvailable,
            "the group of daemons has no leader"};
  return {.broker = *leader};
}

}  // namespace firmlog::kafka
