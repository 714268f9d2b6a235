// The HTTP server, with /metrics and the probes.

#ifndef FIRMLOG_SERVER_METRICS_METRICS_SERVER_H_
#define FIRMLOG_SERVER_METRICS_METRICS_SERVER_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/metrics/health.h"
#include "server/metrics/sheet.h"
#include "server/security/tcp_peer.h"

namespace firmlog::server {

// Runs threads of its own.
class MetricsServer {
 public:
  // Several of those threads use each of these at once.
  struct Wiring {
    std::function<Sheet()> scrape;
    std::function<bool(const security::TcpEnds&)> may_see_names;
    HealthSource health;
  };

  // `hosts` are numeric IPv4 addresses. Port 0 takes any free one.
  static absl::StatusOr<std::unique_ptr<MetricsServer>> Start(
      const std::vector<std::string>& hosts, uint16_t port, Wiring wiring);
  // Waits for the requests in progress.
  ~MetricsServer();

  // One for each host.
  const std::vector<std::string>& urls() const { return urls_; }

 private:
  class Site;

  explicit MetricsServer(Wiring wiring);

  const Wiring wiring_;
  std::atomic<int> scrapes_ = 0;
  std::vector<std::string> urls_;
  std::vector<std::unique_ptr<Site>> sites_;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_METRICS_METRICS_SERVER_H_
