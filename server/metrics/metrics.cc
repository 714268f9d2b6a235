#include "server/metrics/metrics.h"

#include <arpa/inet.h>
#include <civetweb.h>

#include <algorithm>
#include <array>

#include "absl/strings/str_format.h"
#include "prometheus/text_serializer.h"

namespace firmlog::server {
namespace {

// `host` is a numeric IPv4 address.
sockaddr_in6 TcpEnd(const std::string& host, int port) {
  sockaddr_in6 end{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  inet_pton(AF_INET6, ("::ffff:" + host).c_str(), &end.sin6_addr);
  return end;
}

bool NamesALog(const prometheus::ClientMetric& series) {
  return std::ranges::count(series.label, "log",
                            &prometheus::ClientMetric::Label::name) > 0;
}

}  // namespace

std::vector<prometheus::MetricFamily> Metrics::Collect() const {
  Sheet sheet;
  for (const Collector& collect : collectors_) collect(sheet);
  return std::move(sheet).Take();
}

std::string Metrics::Text() const {
  return prometheus::TextSerializer().Serialize(Collect());
}

std::string Metrics::TextWithoutNames() const {
  std::vector<prometheus::MetricFamily> families = Collect();
  for (auto& family : families) std::erase_if(family.metric, NamesALog);
  std::erase_if(families, [](auto& family) { return family.metric.empty(); });
  return "# The series of logs and cursors are left out for this user: see "
         "firmlogd's --public-metrics.\n" +
         prometheus::TextSerializer().Serialize(families);
}

// One HTTP server for each host, since a request does not tell its own address.
class MetricsServer::Site {
 public:
  Site(const MetricsServer& server, std::string host)
      : server_(server), host_(std::move(host)) {}

  // Returns the port that it got, or 0.
  int Listen(uint16_t port) {
    const std::string address = absl::StrFormat("%s:%d", host_, port);
    // A connection holds a thread, so a silent one is not waited for long.
    auto options = std::to_array<const char*>(
        {"listening_ports", address.c_str(), "num_threads", "4",
         "request_timeout_ms", "2000", nullptr});
    const mg_callbacks callbacks{};
    http_.reset(mg_start(&callbacks, nullptr, options.data()));
    mg_server_port bound{};
    if (http_) mg_get_server_ports(http_.get(), 1, &bound);
    port_ = bound.port;
    return port_;
  }

  void Serve() {
    mg_set_request_handler(http_.get(), "/metrics", Answer, this);
  }

 private:
  static int Answer(mg_connection* connection, void* self) {
    const Site& site = *static_cast<Site*>(self);
    const mg_request_info& request = *mg_get_request_info(connection);
    const Metrics& metrics = *site.server_.metrics_;
    const std::string text =
        site.server_.may_see_names_(
            {TcpEnd(site.host_, site.port_),
             TcpEnd(request.remote_addr, request.remote_port)})
            ? metrics.Text()
            : metrics.TextWithoutNames();
    mg_send_http_ok(connection, "text/plain; version=0.0.4; charset=utf-8",
                    std::ssize(text));
    if (std::string_view(request.request_method) != "HEAD") {
      mg_write(connection, text.data(), text.size());
    }
    return 200;
  }

  const MetricsServer& server_;
  const std::string host_;
  int port_ = 0;
  std::unique_ptr<mg_context, void (*)(mg_context*)> http_{nullptr, mg_stop};
};

MetricsServer::MetricsServer() = default;
MetricsServer::~MetricsServer() = default;

absl::StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::Listen(
    const std::vector<std::string>& hosts, uint16_t port) {
  std::unique_ptr<MetricsServer> server(new MetricsServer);
  for (const std::string& host : hosts) {
    server->sites_.push_back(std::make_unique<Site>(*server, host));
    const int bound = server->sites_.back()->Listen(port);
    if (bound == 0) {
      return absl::UnavailableError(absl::StrFormat(
          "the HTTP server did not start on %s:%d", host, port));
    }
    server->urls_.push_back(
        absl::StrFormat("http://%s:%d/metrics", host, bound));
  }
  return server;
}

void MetricsServer::Serve(std::shared_ptr<Metrics> metrics,
                          MaySeeNames may_see_names) {
  metrics_ = std::move(metrics);
  may_see_names_ = std::move(may_see_names);
  for (const std::unique_ptr<Site>& site : sites_) site->Serve();
}

}  // namespace firmlog::server
