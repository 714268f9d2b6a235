// Lets a long run, or a repeat of a failure, override a test's numbers.

#ifndef FIRMLOG_TESTS_SUPPORT_ENVIRONMENT_H_
#define FIRMLOG_TESTS_SUPPORT_ENVIRONMENT_H_

#include <cstdint>
#include <cstdlib>

#include "absl/strings/numbers.h"

namespace firmlog::test {

inline uint64_t FromEnvironment(const char* name, uint64_t fallback) {
  const char* const text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe)
  uint64_t value = 0;
  return text != nullptr && absl::SimpleAtoi(text, &value) ? value : fallback;
}

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_SUPPORT_ENVIRONMENT_H_
