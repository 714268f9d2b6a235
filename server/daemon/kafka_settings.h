// The settings of the Kafka port, and what its clients are told of a group.

#ifndef FIRMLOG_SERVER_DAEMON_KAFKA_SETTINGS_H_
#define FIRMLOG_SERVER_DAEMON_KAFKA_SETTINGS_H_

#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "server/daemon/settings.h"
#include "server/kafka/kafka_server.h"
#include "server/replication/protocol.h"

namespace firmlog::server {

std::span<const Setting> KafkaSettings();

absl::Status CheckKafkaSettings(const Settings& settings);

// What a single node tells its clients.
kafka::Broker AdvertisedBroker(const Settings& settings);

kafka::Roster RosterOf(const replication::MemberStatus& status,
                       const replication::Member& self);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_DAEMON_KAFKA_SETTINGS_H_
