#include "postgres/metrics.h"

#include <arpa/inet.h>

#include <algorithm>
#include <exception>

#include "command/values.h"
#include "prometheus/metric_family.h"

namespace firmlog::postgres {

void Metrics::SawSource(Position end) {
  const std::lock_guard lock(mutex_);
  if (streaming_ && flushed_ >= source_end_) level_at_ = Clock::now();
  source_end_ = end;
}

void Metrics::Stored(Timeline timeline, Position end) {
  const std::lock_guard lock(mutex_);
  timeline_ = timeline;
  flushed_ = end;
  if (flushed_ >= source_end_) level_at_ = Clock::now();
}

void Metrics::Streaming() {
  const std::lock_guard lock(mutex_);
  streaming_ = true;
}

void Metrics::Interrupted() {
  const std::lock_guard lock(mutex_);
  if (streaming_ && flushed_ >= source_end_) level_at_ = Clock::now();
  interruptions_ += streaming_ ? 1 : 0;
  streaming_ = false;
}

std::vector<prometheus::MetricFamily> Metrics::Collect() const {
  std::vector<prometheus::MetricFamily> families;
  const auto add = [&families](const std::string& name, const char* help,
                               auto value) {
    prometheus::ClientMetric metric;
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
    families.push_back({"firmlog_postgres_" + name,
                        help,
                        name.ends_with("_total")
                            ? prometheus::MetricType::Counter
                            : prometheus::MetricType::Gauge,
                        {metric}});
  };
  const std::lock_guard lock(mutex_);
  const Position lag = source_end_ - std::min(source_end_, flushed_);
  const std::chrono::duration<double> behind = Clock::now() - level_at_;
  add("streaming", "1 while WAL can flow from the source to the log.",
      streaming_);
  add("interruptions_total", "Streams that have ended.", interruptions_);
  add("lag_seconds", "Since the log last had all of the source's WAL.",
      streaming_ && lag == 0 ? 0 : behind.count());
  if (timeline_ != 0) {
    add("lag_bytes", "WAL that the source is known to have, and the log not.",
        lag);
    add("flushed_position_bytes", "Where the log's WAL ends.", flushed_);
    add("timeline", "The timeline of that position.", timeline_);
  }
  return families;
}

absl::Status CheckMetricsAddress(std::string_view address) {
  const size_t colon = address.find(':');
  const std::string host(address.substr(0, colon));
  in_addr parsed{};
  if (colon != std::string_view::npos &&
      inet_pton(AF_INET, host.c_str(), &parsed) == 1) {
    return cli::ParseNumberIn(address.substr(colon + 1), 1, 65535).status();
  }
  return cli::BadUsage("give an IPv4 address and a port, as in 127.0.0.1:7430");
}

absl::StatusOr<std::unique_ptr<prometheus::Exposer>> Serve(
    const std::shared_ptr<Metrics>& metrics, const std::string& address) {
  try {
    // A silent connection holds a thread, so it is not waited for long.
    auto exposer = std::make_unique<prometheus::Exposer>(
        std::vector<std::string>{"listening_ports", address, "num_threads", "8",
                                 "request_timeout_ms", "2000"});
    exposer->RegisterCollectable(metrics);
    return exposer;
  } catch (const std::exception&) {
    return absl::UnavailableError("--metrics: cannot listen on " + address +
                                  ": it is taken, or is not this host's");
  }
}

}  // namespace firmlog::postgres
