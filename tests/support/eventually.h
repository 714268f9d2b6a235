// Waiting for what another thread or process will bring about.

#ifndef FIRMLOG_TESTS_SUPPORT_EVENTUALLY_H_
#define FIRMLOG_TESTS_SUPPORT_EVENTUALLY_H_

#include <chrono>
#include <thread>

#include "tests/support/process.h"

namespace firmlog::test {

// Whether `condition` turns true within kPatience.
template <typename Condition>
bool Eventually(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return true;
}

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_SUPPORT_EVENTUALLY_H_
