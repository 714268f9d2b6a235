// The daemon's metrics.

#ifndef FIRMLOG_SERVER_METRICS_METRICS_H_
#define FIRMLOG_SERVER_METRICS_METRICS_H_

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "server/metrics/sheet.h"

namespace firmlog::server {

// Nothing is kept between scrapes: each collector reads its own numbers when
// it is called. Thread-safe.
class Metrics {
 public:
  // Called on any thread, by several at once. It must not wait without bound.
  using Collector = std::function<void(Sheet&)>;

  explicit Metrics(std::vector<Collector> collectors)
      : collectors_(std::move(collectors)) {}

  // In Prometheus's text format.
  std::string Text() const;
  // The same, less the series that name a log.
  std::string TextWithoutNames() const;

 private:
  std::vector<prometheus::MetricFamily> Collect() const;

  const std::vector<Collector> collectors_;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_METRICS_METRICS_H_
