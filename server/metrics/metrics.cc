#include "server/metrics/metrics.h"

#include <exception>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "prometheus/exposer.h"
#include "prometheus/text_serializer.h"

namespace firmlog::server {

std::vector<prometheus::MetricFamily> Metrics::Collect() const {
  Sheet sheet;
  for (const Collector& collect : collectors_) collect(sheet);
  return std::move(sheet).Take();
}

std::string Metrics::Text() const {
  return prometheus::TextSerializer().Serialize(Collect());
}

MetricsServer::MetricsServer() = default;
MetricsServer::~MetricsServer() = default;

absl::StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::Listen(
    const std::vector<std::string>& hosts, uint16_t port) {
  std::string addresses;
  for (const std::string& host : hosts) {
    absl::StrAppend(&addresses, addresses.empty() ? "" : ",", host, ":", port);
  }
  std::unique_ptr<MetricsServer> server(new MetricsServer);
  try {
    // A connection holds a thread, so a silent one is not waited for long.
    server->exposer_ = std::make_unique<prometheus::Exposer>(
        std::vector<std::string>{"listening_ports", addresses, "num_threads",
                                 "4", "request_timeout_ms", "2000"});
  } catch (const std::exception&) {  // Its message does not give the cause.
    return absl::UnavailableError("the HTTP server did not start on " +
                                  addresses);
  }
  const std::vector<int> ports = server->exposer_->GetListeningPorts();
  for (size_t i = 0; i < ports.size(); ++i) {
    server->urls_.push_back(
        absl::StrFormat("http://%s:%d/metrics", hosts[i], ports[i]));
  }
  return server;
}

void MetricsServer::Serve(const std::shared_ptr<Metrics>& metrics) {
  exposer_->RegisterCollectable(metrics);
}

}  // namespace firmlog::server
