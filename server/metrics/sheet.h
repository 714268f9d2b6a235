// The metric families of one scrape.

#ifndef FIRMLOG_SERVER_METRICS_SHEET_H_
#define FIRMLOG_SERVER_METRICS_SHEET_H_

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "prometheus/metric_family.h"
#include "server/engine/base/instruments.h"

namespace firmlog::server {

// Declare a family, and add its series:
//
//   sheet.Gauge("firmlog_peer_lag_bytes", "What the peer has yet to take.")
//       .Add(lag, {{"peer", name}});
//
// One thread.
class Sheet {
 public:
  using Labels = std::vector<prometheus::ClientMetric::Label>;

  // Good for as long as its sheet.
  class Family {
   public:
    explicit Family(prometheus::MetricFamily& family) : family_(family) {}

    // To a counter or a gauge.
    void Add(double value, Labels labels = {});
    // To a histogram. Durations come out in seconds.
    void Add(const engine::DurationHistogram& durations, Labels labels = {});
    void Add(const engine::CountHistogram& counts, Labels labels = {});

   private:
    prometheus::MetricFamily& family_;
  };

  Family Counter(std::string name, std::string help);
  Family Gauge(std::string name, std::string help);
  Family Histogram(std::string name, std::string help);

  // Those that have a series.
  std::vector<prometheus::MetricFamily> Take() &&;

 private:
  Family Declare(std::string name, std::string help,
                 prometheus::MetricType type);

  std::deque<prometheus::MetricFamily> families_;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_METRICS_SHEET_H_
