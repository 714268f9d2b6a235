// A failed status ends a benchmark, as an exception.

#ifndef FIRMLOG_BENCH_MUST_H_
#define FIRMLOG_BENCH_MUST_H_

#include <stdexcept>
#include <string>
#include <utility>

#include "absl/status/statusor.h"

namespace firmlog::bench {

inline void Must(const absl::Status& status) {
  if (!status.ok()) [[unlikely]] {
    throw std::runtime_error(std::string(status.message()));
  }
}

template <typename T>
T Must(absl::StatusOr<T> result) {
  Must(result.status());
  return *std::move(result);
}

}  // namespace firmlog::bench

#endif  // FIRMLOG_BENCH_MUST_H_
