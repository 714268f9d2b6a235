// The daemon's metrics, and the HTTP server that offers them.

#ifndef FIRMLOG_SERVER_METRICS_METRICS_H_
#define FIRMLOG_SERVER_METRICS_METRICS_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "server/metrics/sheet.h"
#include "server/security/tcp_peer.h"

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

// Serves /metrics, on threads of its own. One thread at a time.
class MetricsServer {
 public:
  // Called on any thread, by several at once.
  using MaySeeNames = std::function<bool(const security::TcpEnds&)>;

  // `hosts` are numeric IPv4 addresses. Port 0 takes any free one.
  // It answers 404 until Serve().
  static absl::StatusOr<std::unique_ptr<MetricsServer>> Listen(
      const std::vector<std::string>& hosts, uint16_t port);
  // Waits for the scrapes in progress.
  ~MetricsServer();

  // Call it once.
  void Serve(std::shared_ptr<Metrics> metrics, MaySeeNames may_see_names);
  // One for each host.
  const std::vector<std::string>& urls() const { return urls_; }

 private:
  class Site;

  MetricsServer();

  std::shared_ptr<Metrics> metrics_;
  MaySeeNames may_see_names_;
  std::vector<std::string> urls_;
  std::vector<std::unique_ptr<Site>> sites_;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_METRICS_METRICS_H_
