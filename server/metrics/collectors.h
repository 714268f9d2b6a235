// What the daemon reports. docs/metrics.md lists every family.

#ifndef FIRMLOG_SERVER_METRICS_COLLECTORS_H_
#define FIRMLOG_SERVER_METRICS_COLLECTORS_H_

#include "server/engine/engine.h"
#include "server/metrics/sheet.h"

namespace firmlog::server {

// These two are thread-safe, and never wait without bound.
void CollectEngine(engine::Engine& engine, Sheet& sheet);

// The process_ families that Prometheus's own clients have.
void CollectProcess(Sheet& sheet);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_METRICS_COLLECTORS_H_
