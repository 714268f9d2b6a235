// How far a receiver has come, for Prometheus.

#ifndef FIRMLOG_POSTGRES_METRICS_H_
#define FIRMLOG_POSTGRES_METRICS_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "postgres/wal.h"
#include "prometheus/collectable.h"
#include "prometheus/exposer.h"

namespace firmlog::postgres {

// Thread-safe.
class Metrics : public prometheus::Collectable {
 public:
  void SawSource(Position end);
  // Perhaps by another receiver.
  void Stored(Timeline timeline, Position end);
  void Streaming();
  void Interrupted();

  std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  using Clock = std::chrono::steady_clock;

  mutable std::mutex mutex_;
  bool streaming_ = false;
  uint64_t interruptions_ = 0;
  Timeline timeline_ = 0;  // 0 until the log has been seen.
  Position flushed_ = 0;
  Position source_end_ = 0;
  // When the log last had all that the source was known to have.
  Clock::time_point level_at_ = Clock::now();
};

absl::Status CheckMetricsAddress(std::string_view address);

// Serves on threads of its own, until the result is destroyed.
absl::StatusOr<std::unique_ptr<prometheus::Exposer>> Serve(
    const std::shared_ptr<Metrics>& metrics, const std::string& address);

}  // namespace firmlog::postgres

#endif  // FIRMLOG_POSTGRES_METRICS_H_
