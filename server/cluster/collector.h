// A member's metrics. docs/replication.md lists them.

#ifndef FIRMLOG_SERVER_CLUSTER_COLLECTOR_H_
#define FIRMLOG_SERVER_CLUSTER_COLLECTOR_H_

#include "server/cluster/node.h"
#include "server/metrics/metrics.h"

namespace firmlog::cluster {

// `node` must outlive every call of it.
server::Metrics::Collector ReplicaCollector(Node& node);

}  // namespace firmlog::cluster

#endif  // FIRMLOG_SERVER_CLUSTER_COLLECTOR_H_
