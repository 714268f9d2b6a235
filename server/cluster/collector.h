// A member's metrics. docs/replication.md lists them.

#ifndef FIRMLOG_SERVER_CLUSTER_COLLECTOR_H_
#define FIRMLOG_SERVER_CLUSTER_COLLECTOR_H_

#include "server/cluster/node.h"
#include "server/metrics/sheet.h"

namespace firmlog::cluster {

// Thread-safe. It never waits without bound.
void CollectReplica(Node& node, server::Sheet& sheet);

}  // namespace firmlog::cluster

#endif  // FIRMLOG_SERVER_CLUSTER_COLLECTOR_H_
