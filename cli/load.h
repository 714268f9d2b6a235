// One writer's share of a benchmark.

#ifndef FIRMLOG_CLI_LOAD_H_
#define FIRMLOG_CLI_LOAD_H_

#include <chrono>
#include <cstddef>
#include <optional>

#include "absl/status/statusor.h"
#include "cli/histogram.h"
#include "firmlog/client.h"

namespace firmlog::cli {

using LoadClock = std::chrono::steady_clock;

struct LoadPlan {
  LoadClock::time_point start;
  // Answers before this are the warm-up.
  LoadClock::time_point measure_from;
  // Nothing is sent from here on.
  LoadClock::time_point end;
  // Appends in flight, at most.
  size_t depth = 1;
  // Between appends. Absent means as fast as the answers allow.
  std::optional<std::chrono::duration<double, std::nano>> interval;
};

struct LoadResult {
  // In nanoseconds, from when each append was due, whether it was sent then or
  // had to wait its turn.
  Histogram latencies;
  LoadClock::time_point finished;
};

// Appends `records` over and over, until the plan's end or an interrupt.
absl::StatusOr<LoadResult> RunLoad(Writer& writer, const Records& records,
                                   const LoadPlan& plan);

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_LOAD_H_
