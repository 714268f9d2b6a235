#include "server/daemon/kafka_settings.h"

#include <algorithm>
#include <array>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "pmem/digest.h"
#include "server/kafka/topics/names.h"

namespace firmlog::server {
namespace {

absl::Status SetKafkaListen(const std::string& value, Settings& settings) {
  FIRMLOG_ASSIGN_OR_RETURN(settings.kafka_listen, ParseAddressOrOff(value));
  return absl::OkStatus();
}

absl::Status SetKafkaAdvertise(const std::string& value, Settings& settings) {
  settings.kafka_advertise = value;
  return CheckReachable(value);
}

absl::Status SetKafkaAutoCreate(const std::string& value, Settings& settings) {
  int32_t& count = settings.kafka_auto_partitions = 0;
  if (IsOff(value) || (absl::SimpleAtoi(value, &count) && count >= 0 &&
                       count <= kafka::kMaxPartitions))
    return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("%s is neither off nor a number of partitions up to %d",
                      Quote(value), kafka::kMaxPartitions));
}

constexpr auto kKafkaSettings = std::to_array<Setting>({
    {"kafka-listen", "HOST:PORT", SetKafkaListen,
     "The TCP address for Kafka's clients. Default: off."},
    {"kafka-advertise", "HOST:PORT", SetKafkaAdvertise,
     "Where they are told to connect. Default: where they did\n"
     "or, in a group, --kafka-listen."},
    {"kafka-auto-create", "N", SetKafkaAutoCreate,
     "Create the unknown topics that they ask for, with N\n"
     "partitions. Default: off."},
});

// Every member works out the same, and it never changes.
int32_t BrokerIdOf(const std::string& member) {
  constexpr uint32_t kIds = 1'000'000'000;
  return static_cast<int32_t>(pmem::Crc32c(0, member) % kIds);
}

}  // namespace

std::span<const Setting> KafkaSettings() { return kKafkaSettings; }

absl::Status CheckKafkaSettings(const Settings& settings) {
  if (!settings.given.contains("kafka-listen") &&
      (!settings.kafka_advertise.empty() ||
       settings.kafka_auto_partitions != 0)) {
    return absl::InvalidArgumentError(
        "--kafka-advertise and --kafka-auto-create need --kafka-listen "
        "HOST:PORT");
  }
  if (settings.group && settings.kafka_listen &&
      IsWildcard(settings.kafka_listen->host) &&
      settings.kafka_advertise.empty()) {
    return absl::InvalidArgumentError(
        "in a group, --kafka-listen on every address needs --kafka-advertise "
        "HOST:PORT");
  }
  return absl::OkStatus();
}

kafka::Broker AdvertisedBroker(const Settings& settings) {
  const std::string& host = settings.kafka_listen->host;
  const HostPort where = ParseHostPort(settings.kafka_advertise)
                             .value_or(HostPort{IsWildcard(host) ? "" : host});
  return {kafka::kSingleBrokerId, where.host, where.port};
}

kafka::Roster RosterOf(const replication::MemberStatus& status,
                       const replication::Member& self) {
  const replication::GroupRecord& record = status.record;
  const bool leads = status.role == replication::Role::kLeader;
  kafka::Roster roster{.members = static_cast<uint32_t>(record.members.size()),
                       .min_in_sync = record.min_in_sync};
  if (leads) roster.term = status.epoch;
  const auto add = [&](const replication::Member& member, bool is_leader) {
    const absl::StatusOr<HostPort> where = ParseHostPort(member.kafka_address);
    if (!where.ok()) return;
    roster.brokers.push_back(
        {BrokerIdOf(member.name), where->host, where->port});
    if (is_leader) roster.leader = roster.brokers.back().id;
  };
  add(self, leads);
  for (const replication::Incarnation& in_sync : record.in_sync) {
    if (in_sync.name == self.name) continue;
    add(*record.Find(in_sync.name),
        status.role == replication::Role::kFollower &&
            in_sync.name == record.leader);
  }
  std::ranges::sort(roster.brokers, {}, &kafka::Broker::id);
  return roster;
}

}  // namespace firmlog::server
