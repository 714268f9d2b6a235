// Test assertions on absl::Status and absl::StatusOr.

#ifndef FIRMLOG_TESTS_SUPPORT_STATUS_MACROS_H_
#define FIRMLOG_TESTS_SUPPORT_STATUS_MACROS_H_

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "firmlog/error.h"
#include "gtest/gtest.h"

namespace firmlog::test {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

inline testing::AssertionResult IsOk(const absl::Status& status) {
  if (status.ok()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << status.message();
}

// Whether it failed for `reason`, with `text` in its message.
template <typename Result>
testing::AssertionResult FailsWith(const Result& result, Reason reason,
                                   std::string_view text = "") {
  const absl::Status& status = StatusOf(result);
  const std::string message(status.message());
  if (HasReason(status, reason) && message.find(text) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << (status.ok() ? "ok" : ReasonName(DetailOf(status).reason)) << ": "
         << message;
}

// The value of a result. A failure ends the test with its message.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) {
    throw std::runtime_error(std::string(result.status().message()));
  }
  return *std::move(result);
}

}  // namespace firmlog::test

#define ASSERT_OK(expression) \
  ASSERT_TRUE(::firmlog::test::IsOk(::firmlog::test::StatusOf(expression)))
#define EXPECT_OK(expression) \
  EXPECT_TRUE(::firmlog::test::IsOk(::firmlog::test::StatusOf(expression)))

#endif  // FIRMLOG_TESTS_SUPPORT_STATUS_MACROS_H_
