// Certificates, tokens and access files for one test.

#ifndef FIRMLOG_TESTS_SECURITY_FIXTURE_H_
#define FIRMLOG_TESTS_SECURITY_FIXTURE_H_

#include <memory>
#include <string>

#include "firmlog/client.h"
#include "tests/support/daemon.h"
#include "tests/support/status_macros.h"

namespace firmlog::test {

// Replaces the file in one step. It is private to the user.
void PutText(const std::string& path, const std::string& text);

// Failures throw.
class SecurityTest : public testing::Test {
 protected:
  // The identity of a token, hashed as the manual says.
  static std::string Token(const std::string& token);
  static std::string ThisUser();

  // Writes the access file, and returns the flag for it.
  std::string AccessFlag(const std::string& rules);
  // Starts `daemon_`, with these logs in it.
  void Start(const Flags& flags, const Flags& logs = {});
  // Waits for the daemon to take them.
  void ChangeRules(const std::string& rules);

  absl::StatusOr<std::unique_ptr<Client>> WithToken(const std::string& token);
  // A daemon with these flags must exit as for bad usage, and make no store.
  // So must --check-config. Returns what the daemon said.
  std::string RefusedStart(const Flags& flags, const Flags& launcher = {});

  TempDir dir_;
  std::unique_ptr<TestDaemon> daemon_;
};

template <typename Result>
testing::AssertionResult Denied(const Result& result,
                                std::string_view text = "") {
  return FailsWith(result, Reason::kPermissionDenied, text);
}

testing::AssertionResult Says(const std::string& text, const std::string& part);

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_SECURITY_FIXTURE_H_
