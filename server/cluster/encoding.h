// The protocol's messages on the wire, and its record in etcd.

#ifndef FIRMLOG_SERVER_CLUSTER_ENCODING_H_
#define FIRMLOG_SERVER_CLUSTER_ENCODING_H_

#include <string>

#include "absl/status/statusor.h"
#include "peer.pb.h"
#include "server/replication/group_record.h"
#include "server/replication/messages.h"

namespace firmlog::cluster {

void Enclose(replication::Message message, peer::Envelope& envelope);
// Takes the entries out of `envelope`. Fails if they are damaged.
absl::StatusOr<replication::Message> Extract(peer::Envelope& envelope);

// One line of JSON.
std::string FormatRecord(const replication::GroupRecord& record);
// Ignores a field that it does not know, which the next swap erases. Refuses a
// record whose required_version is newer than this build.
absl::StatusOr<replication::GroupRecord> ParseRecord(const std::string& text);

}  // namespace firmlog::cluster

#endif  // FIRMLOG_SERVER_CLUSTER_ENCODING_H_
