// Running the real firmlog as a user would: from a shell.

#ifndef FIRMLOG_TESTS_CLI_CLI_FIXTURE_H_
#define FIRMLOG_TESTS_CLI_CLI_FIXTURE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "gtest/gtest.h"
#include "tests/support/daemon.h"
#include "tests/support/process.h"

namespace firmlog::test {

// Runs bash, with pipefail, in a directory of its own. This build's firmlog is
// on PATH, and FIRMLOG_SERVER is `server`.
class Shell {
 public:
  explicit Shell(std::string server) : server_(std::move(server)) {}

  ProcessResult Run(const std::string& script, std::string input = "") const;
  // Standard output. Throws unless the script succeeds.
  std::string Out(const std::string& script, std::string input = "") const;
  // Starts one command, which gets the process's signals and piped input.
  std::unique_ptr<Process> Start(const std::string& command) const;
  // Runs `script` until it prints `expected`.
  testing::AssertionResult Eventually(const std::string& script,
                                      std::string_view expected) const;

 private:
  std::unique_ptr<Process> Spawn(const std::string& script,
                                 ProcessOptions options) const;

  std::string server_;
  TempDir dir_;
};

// Whether it exited with `code`, with `text` on standard error.
testing::AssertionResult Exits(const ProcessResult& result, int code,
                               std::string_view text);

// The number after "name": in a line of JSON. Throws if there is none.
double JsonNumber(const std::string& json, const std::string& name);

// "first\n" and so on, up to `last`.
std::string Seq(uint64_t first, uint64_t last);

// A daemon with an empty log named "log", and a shell that talks to it. The
// parameter is the transport.
class CliTest : public testing::TestWithParam<std::string> {
 protected:
  CliTest();

  TestDaemon daemon_;
  Shell sh_;
};

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_CLI_CLI_FIXTURE_H_
