// The metric families of one scrape. Nothing is kept between scrapes.

#ifndef FIRMLOG_SERVER_METRICS_SHEET_H_
#define FIRMLOG_SERVER_METRICS_SHEET_H_

#include <deque>
#include <string>
#include <utility>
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
  // A family of one series.
  void Counter(std::string name, std::string help, double value) {
    Counter(std::move(name), std::move(help)).Add(value);
  }
  void Gauge(std::string name, std::string help, double value) {
    Gauge(std::move(name), std::move(help)).Add(value);
  }

  // In Prometheus's text format, less the families that have no series.
  std::string Text() &&;
  // The same, less the series that name a log.
  std::string TextWithoutNames() &&;

 private:
  Family Declare(std::string name, std::string help,
                 prometheus::MetricType type);

  std::deque<prometheus::MetricFamily> families_;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_METRICS_SHEET_H_
