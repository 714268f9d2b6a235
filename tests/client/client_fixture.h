// The C++ client against the real daemon.

#ifndef FIRMLOG_TESTS_CLIENT_CLIENT_FIXTURE_H_
#define FIRMLOG_TESTS_CLIENT_CLIENT_FIXTURE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "firmlog/client.h"
#include "gtest/gtest.h"
#include "tests/support/daemon.h"
#include "tests/support/eventually.h"
#include "tests/support/status_macros.h"

namespace firmlog::test {

using Strings = std::vector<std::string>;

// Reads until the reader ends or has given at least `count` records. Throws if
// it fails.
std::vector<Record> Take(Reader& reader, size_t count = SIZE_MAX);
Strings BodiesOf(const std::vector<Record>& records);
// Why the read ends.
absl::Status EndOf(Reader& reader);

RecordBatch BatchOf(const Strings& bodies);
// The numbers from `first` to `last`, as text.
Strings Numbers(uint64_t first, uint64_t last);

// Runs `work(i)` on `count` threads, and rethrows what any of them threw.
void InParallel(int count, const std::function<void(int)>& work);

// Stops the daemon with SIGSTOP, and waits until every thread of it has.
void Freeze(TestDaemon& daemon);

// Whether it failed for `reason`, having certainly changed nothing.
template <typename Result>
testing::AssertionResult Rejected(const Result& result, Reason reason,
                                  uint64_t actual = 0) {
  if (auto failed = FailsWith(result, reason); !failed) return failed;
  const ErrorDetail detail = DetailOf(StatusOf(result));
  if (detail.outcome != Outcome::kNotWritten) {
    return testing::AssertionFailure() << "the outcome is unknown";
  }
  if (actual != 0 && detail.actual != actual) {
    return testing::AssertionFailure() << "actual is " << detail.actual;
  }
  return testing::AssertionSuccess();
}

// Whether it failed for `reason`, and may have taken effect.
template <typename Result>
testing::AssertionResult Uncertain(const Result& result, Reason reason) {
  if (auto failed = FailsWith(result, reason); !failed) return failed;
  return testing::AssertionResult(DetailOf(StatusOf(result)).outcome ==
                                  Outcome::kUnknown);
}

// A daemon with an empty log named "log", and a client of it. The parameter is
// the transport.
class ClientTest : public testing::TestWithParam<std::string> {
 protected:
  ClientTest();

  std::string address() const;
  // That of the transport which is not under test.
  std::string other_address() const;
  std::unique_ptr<Client> Connect(const ClientOptions& options = {}) const;

  std::vector<Record> ReadAll(LogRef log, const ReadOptions& options = {});
  Strings Bodies(LogRef log, const ReadOptions& options = {});
  // Appends Numbers(first, last) as one batch.
  void AppendNumbers(LogRef log, uint64_t first, uint64_t last);
  uint64_t FirstLsn(LogRef log);
  uint64_t NextLsn(LogRef log);

  TestDaemon daemon_;
  std::unique_ptr<Client> client_;
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_CLIENT_CLIENT_FIXTURE_H_
