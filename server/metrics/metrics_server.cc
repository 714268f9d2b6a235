#include "server/metrics/metrics_server.h"

#include <arpa/inet.h>
#include <civetweb.h>

#include <array>
#include <cstdio>
#include <string_view>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "firmlog/names.h"

namespace firmlog::server {
namespace {

// A request holds a thread. Scrapes may have only half, so that probes never
// wait behind them.
constexpr int kHttpThreads = 32;
constexpr int kMaxScrapes = kHttpThreads / 2;

constexpr int kHttpOk = 200;
constexpr int kHttpNotFound = 404;
constexpr int kHttpUnavailable = 503;

// `host` is a numeric IPv4 address.
sockaddr_in6 TcpEnd(const std::string& host, int port) {
  sockaddr_in6 end{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  inet_pton(AF_INET6, ("::ffff:" + host).c_str(), &end.sin6_addr);
  return end;
}

int SendText(mg_connection* connection, int code, const std::string& text,
             const char* type = "text/plain; charset=utf-8") {
  mg_printf(connection,
            "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
            "Cache-Control: no-store\r\nConnection: close\r\n\r\n",
            code, mg_get_response_code_text(connection, code), type,
            text.size());
  if (std::string_view(mg_get_request_info(connection)->request_method) !=
      "HEAD") {
    mg_write(connection, text.data(), text.size());
  }
  return code;
}

}  // namespace

// One HTTP server for each host, since a request does not tell its own address.
class MetricsServer::Site {
 public:
  Site(MetricsServer& server, std::string host)
      : server_(server), host_(std::move(host)) {}

  // Returns the port that it got, or 0.
  int Listen(uint16_t port) {
    const std::string address = absl::StrFormat("%s:%d", host_, port);
    const std::string threads = std::to_string(kHttpThreads);
    // A silent connection holds a thread too, so it is not waited for long.
    auto options = std::to_array<const char*>(
        {"listening_ports", address.c_str(), "num_threads", threads.c_str(),
         "request_timeout_ms", "2000", nullptr});
    const mg_callbacks callbacks{.begin_request = Answer,
                                 .log_message = Complain};
    http_.reset(mg_start(&callbacks, this, options.data()));
    mg_server_port bound{};
    if (http_) mg_get_server_ports(http_.get(), 1, &bound);
    return bound.port;
  }

 private:
  static int Complain(const mg_connection* /*connection*/, const char* text) {
    std::fprintf(stderr, "the HTTP server: %s\n", Quote(text).c_str());
    return 1;
  }

  static int Answer(mg_connection* connection) {
    const mg_request_info& request = *mg_get_request_info(connection);
    const Site& site = *static_cast<Site*>(request.user_data);
    std::string_view path = request.local_uri ? request.local_uri : "";
    if (path.ends_with('/')) path.remove_suffix(1);
    if (path == "/metrics") return site.Scrape(connection, request);
    for (const auto& [name, probe] : {std::pair("/healthz", Probe::kLive),
                                      std::pair("/readyz", Probe::kReady),
                                      std::pair("/in-sync", Probe::kInSync),
                                      std::pair("/leader", Probe::kLeader)}) {
      if (path != name) continue;
      const Health health = site.server_.wiring_.health();
      return SendText(connection,
                      health.Passes(probe) ? kHttpOk : kHttpUnavailable,
                      health.Summary() + "\n");
    }
    return SendText(
        connection, kHttpNotFound,
        "the paths are /metrics, /healthz, /readyz, /in-sync and /leader\n");
  }

  int Scrape(mg_connection* connection, const mg_request_info& request) const {
    const absl::Cleanup leave = [this] { --server_.scrapes_; };
    if (++server_.scrapes_ > kMaxScrapes) {
      return SendText(
          connection, kHttpUnavailable,
          absl::StrFormat("%d scrapes are under way already\n", kMaxScrapes));
    }
    const Wiring& wiring = server_.wiring_;
    const bool named = wiring.may_see_names(
        {TcpEnd(host_, request.server_port),
         TcpEnd(request.remote_addr, request.remote_port)});
    return SendText(
        connection, kHttpOk,
        named ? wiring.scrape().Text() : wiring.scrape().TextWithoutNames(),
        "text/plain; version=0.0.4; charset=utf-8");
  }

  MetricsServer& server_;
  const std::string host_;
  std::unique_ptr<mg_context, void (*)(mg_context*)> http_{nullptr, mg_stop};
};

MetricsServer::MetricsServer(Wiring wiring) : wiring_(std::move(wiring)) {}
MetricsServer::~MetricsServer() = default;

absl::StatusOr<std::unique_ptr<MetricsServer>> MetricsServer::Start(
    const std::vector<std::string>& hosts, uint16_t port, Wiring wiring) {
  std::unique_ptr<MetricsServer> server(new MetricsServer(std::move(wiring)));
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

}  // namespace firmlog::server
