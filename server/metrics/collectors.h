// What the daemon reports. docs/metrics.md lists every family.

#ifndef FIRMLOG_SERVER_METRICS_COLLECTORS_H_
#define FIRMLOG_SERVER_METRICS_COLLECTORS_H_

#include "server/engine/engine.h"
#include "server/metrics/metrics.h"

namespace firmlog::server {

// `engine` must outlive every call of it.
Metrics::Collector EngineCollector(engine::Engine& engine);

// The process_ families that Prometheus's own clients have.
Metrics::Collector ProcessCollector();

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_METRICS_COLLECTORS_H_
