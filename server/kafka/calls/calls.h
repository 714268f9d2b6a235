// The function that serves each call. One that returns its response is run
// where the table of services says. A routine starts on the loop, and responds
// itself.

#ifndef FIRMLOG_SERVER_KAFKA_CALLS_CALLS_H_
#define FIRMLOG_SERVER_KAFKA_CALLS_CALLS_H_

#include <cstdint>
#include <functional>
#include <set>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "net/io/routine.h"
#include "server/kafka/exchange/exchange.h"
#include "server/kafka/protocol/admin_messages.h"
#include "server/kafka/protocol/cluster_messages.h"
#include "server/kafka/protocol/offset_messages.h"
#include "server/kafka/protocol/record_messages.h"

namespace firmlog::kafka {

std::span<const Exchange::Service> Services();
// Null if the daemon has no such call, or no such version of it.
const Exchange::Service* ServiceFor(int16_t key, int16_t version);

// In login_calls.cc.
SaslHandshake::Response Serve(Exchange& exchange,
                              SaslHandshake::Request& request);
SaslAuthenticate::Response Serve(Exchange& exchange,
                                 SaslAuthenticate::Request& request);
// Takes a SASL PLAIN message. After a failure the client is dismissed.
absl::Status LogIn(security::Guard& guard, Client& client,
                   std::string_view message);

// In cluster_calls.cc.
Metadata::Response Serve(Exchange& exchange, Metadata::Request& request);
DescribeCluster::Response Serve(Exchange& exchange,
                                DescribeCluster::Request& request);
FindCoordinator::Response Serve(Exchange& exchange,
                                FindCoordinator::Request& request);
// Loads topics, after making those that are missing if the daemon does that and
// the caller may. It blocks.
absl::StatusOr<Topics> LoadOrCreate(Exchange& exchange,
                                    std::span<const std::string> names);

// In produce_calls.cc, fetch_call.cc and list_offsets_call.cc.
InitProducerId::Response Serve(Exchange& exchange,
                               InitProducerId::Request& request);
net::Routine Serve(Exchange& exchange, Produce::Request& request);
net::Routine Serve(Exchange& exchange, Fetch::Request& request);
net::Routine Serve(Exchange& exchange, ListOffsets::Request& request);

// In member_calls.cc.
net::Routine Serve(Exchange& exchange, JoinGroup::Request& request);
net::Routine Serve(Exchange& exchange, SyncGroup::Request& request);
Heartbeat::Response Serve(Exchange& exchange, Heartbeat::Request& request);
LeaveGroup::Response Serve(Exchange& exchange, LeaveGroup::Request& request);

// In offset_calls.cc.
net::Routine Serve(Exchange& exchange, OffsetCommit::Request& request);
OffsetFetch::Response Serve(Exchange& exchange, OffsetFetch::Request& request);

// In group_admin_calls.cc.
DescribeGroups::Response Serve(Exchange& exchange,
                               DescribeGroups::Request& request);
ListGroups::Response Serve(Exchange& exchange, ListGroups::Request& request);
DeleteGroups::Response Serve(Exchange& exchange,
                             DeleteGroups::Request& request);
OffsetDelete::Response Serve(Exchange& exchange,
                             OffsetDelete::Request& request);

// In topic_calls.cc.
CreateTopics::Response Serve(Exchange& exchange,
                             CreateTopics::Request& request);
CreatePartitions::Response Serve(Exchange& exchange,
                                 CreatePartitions::Request& request);
DeleteTopics::Response Serve(Exchange& exchange,
                             DeleteTopics::Request& request);
DeleteRecords::Response Serve(Exchange& exchange,
                              DeleteRecords::Request& request);
DescribeLogDirs::Response Serve(Exchange& exchange,
                                DescribeLogDirs::Request& request);

// In config_calls.cc.
DescribeConfigs::Response Serve(Exchange& exchange,
                                DescribeConfigs::Request& request);
AlterConfigs::Response Serve(Exchange& exchange,
                             AlterConfigs::Request& request);
IncrementalAlterConfigs::Response Serve(
    Exchange& exchange, IncrementalAlterConfigs::Request& request);

// The log of a partition of one of `topics`, if they were loaded, and the
// caller has `rights` to it.
inline absl::StatusOr<const engine::ListedLog*> FindLog(
    Exchange& exchange, const absl::StatusOr<Topics>& topics,
    const std::string& topic, int32_t index, security::Rights rights) {
  if (!topics.ok()) return topics.status();
  return topics->at(topic)->Find(index, exchange.caller(), rights);
}

// A result for each partition of `asked`, in its order, with only its index.
template <typename Result, typename Partition>
ByTopic<Result> ResultsFor(const ByTopic<Partition>& asked) {
  ByTopic<Result> results;
  for (const auto& [name, partitions] : asked) {
    results.push_back({name});
    for (const Partition& partition : partitions) {
      int32_t& index = results.back().partitions.emplace_back().index;
      if constexpr (std::is_integral_v<Partition>) {
        index = partition;
      } else {
        index = partition.index;
      }
    }
  }
  return results;
}

// Calls `visit(topic, partition, result)` for each.
template <typename Partition, typename Result, typename Visit>
void ForEachPartition(const ByTopic<Partition>& asked, ByTopic<Result>& results,
                      Visit visit) {
  for (size_t i = 0; i < asked.size(); ++i) {
    for (size_t j = 0; j < asked[i].partitions.size(); ++j) {
      visit(asked[i].name, asked[i].partitions[j], results[i].partitions[j]);
    }
  }
}

// Drops what repeats an earlier one, which would make a small request's
// response large.
template <typename Element, typename KeyOf = std::identity>
void DropRepeats(std::vector<Element>& elements, KeyOf key_of = {}) {
  std::set<std::decay_t<std::invoke_result_t<KeyOf, Element&>>> seen;
  std::erase_if(elements, [&](Element& each) {
    return !seen.insert(std::invoke(key_of, each)).second;
  });
}

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_CALLS_CALLS_H_
