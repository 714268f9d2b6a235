// Searching several logs under an access file.

#include "tests/security/fixture.h"

namespace firmlog::test {
namespace {

using SearchRightsTest = SecurityTest;

TEST_F(SearchRightsTest, APrefixStandsForTheLogsThatMayBeRead) {
  const Flags logs = {"app-hidden", "app-open", "app-write"};
  Start({AccessFlag(Token("root") + " admin *\n" + Token("ann") +
                    " read app-open\n" + Token("ann") + " append app-write\n")},
        logs);
  for (const std::string& log : logs) {
    Must(Must(WithToken("root"))->Append(log, "secret"));
  }
  const auto as_ann = [this](const Flags& arguments) {
    return RunProcess(Joined({BinaryPath("firmlog"), "--server",
                              daemon_->address(), "--timeout=60s"},
                             Joined(arguments, {"--grep=secret"})),
                      {.environment = {{"FIRMLOG_TOKEN", "ann"}}});
  };
  for (const char* command : {"read", "tail"}) {
    const ProcessResult found = as_ann({command, "app-*"});
    EXPECT_EQ(found.exit_code, 0);
    EXPECT_EQ(found.out, "app-open secret\n");
    EXPECT_EQ(found.err, "");
  }
  for (const char* prefix : {"app-h*", "app-w*"}) {
    EXPECT_TRUE(Says(as_ann({"read", prefix}).err, "no log that you may read"));
  }
  const ProcessResult named = as_ann({"read", "app-open", "app-write"});
  EXPECT_EQ(named.exit_code, 1);
  EXPECT_EQ(named.out, "");
  EXPECT_TRUE(Says(named.err, "app-write"));
}

}  // namespace
}  // namespace firmlog::test
