// A daemon that is late, frozen or hard to reach.

#include <gmock/gmock.h>
#include <sys/socket.h>

#include <csignal>

#include "tests/cli/cli_fixture.h"

namespace firmlog::test {
namespace {

TEST(CliWaitingTest, AGivenTimeoutWaitsForTheDaemonAndSaysSo) {
  TestDaemon daemon({.start = false});
  const Shell sh(daemon.address());
  const auto grpc = sh.Start("firmlog create a --timeout 1h");
  const auto ring = sh.Start("firmlog create b --timeout 1h --server " +
                             daemon.ring_address());
  ASSERT_TRUE(grpc->WaitForErr("waiting up to 1h")) << grpc->err();
  daemon.Start();
  EXPECT_EQ(grpc->Wait().exit_code, 0);
  EXPECT_EQ(ring->Wait().exit_code, 0);
}

TEST_P(CliTest, EveryCommandGivesUpOnAFrozenDaemon) {
  sh_.Out("firmlog append log 1");
  const auto top = sh_.Start("firmlog top --interval 100ms --timeout 2s");
  ASSERT_TRUE(top->WaitForOut("appends"));
  daemon_.process().Signal(SIGSTOP);
  std::vector<std::unique_ptr<Process>> runs;
  for (const char* command :
       {"read log", "tail log -f", "latest log k", "backup b", "bench", "top",
        "metrics", "info", "cluster status", "append log x"}) {
    runs.push_back(sh_.Start(std::string("firmlog --timeout 1s ") + command));
  }
  for (const auto& run : runs) EXPECT_TRUE(Exits(run->Wait(), 3, "in time"));
  EXPECT_TRUE(Exits(top->Wait(), 3, "no answer"));
}

TEST_P(CliTest,
       AFollowingReadSaysOnceThatItHasLostTheDaemonAndOnceThatItIsBack) {
  sh_.Out("firmlog append log 1");
  const auto tail = sh_.Start("firmlog read log -f --limit 2");
  ASSERT_TRUE(tail->WaitForOut("1\n"));
  daemon_.Restart();
  sh_.Out("firmlog append log 2");
  const ProcessResult result = tail->Wait();
  EXPECT_EQ(result.out, "1\n2\n");
  EXPECT_THAT(result.err,
              testing::MatchesRegex("firmlog: lost the daemon[^\n]*\nfirmlog: "
                                    "the daemon is back[^\n]*\n"));
}

// The name's first address takes connections and never answers.
TEST(CliWaitingTest, ASilentAddressOfANameDoesNotHideTheNext) {
  const std::string unshare = "unshare --map-root-user --mount ";
  const ReservedPort silent;
  const Shell sh("");
  if (sh.Run(unshare + "mount --bind /etc/hosts /etc/hosts").exit_code != 0) {
    GTEST_SKIP() << "cannot have a private /etc/hosts here";
  }
  ASSERT_EQ(listen(silent.fd(), 8), 0);
  const std::string port = silent.address().substr(silent.address().find(':'));
  const TestDaemon daemon({.start = false});
  std::vector<std::string> command = daemon.Command();
  for (std::string& word : command) {
    if (const size_t at = word.find(daemon.address()); at != word.npos) {
      word.replace(at, word.size(), "127.0.0.2" + port);
    }
  }
  Process firmlogd(command);
  ASSERT_TRUE(firmlogd.WaitForErr(" ready\n")) << firmlogd.err();
  sh.Out(R"(printf '127.0.0.1 both.test\n127.0.0.2 both.test\n' >hosts
            echo 'multi on' >host.conf; export RESOLV_HOST_CONF=$PWD/host.conf
            )" +
         unshare +
         "sh -c 'mount --bind hosts /etc/hosts && "
         "firmlog list --server both.test" +
         port + "'");
}

}  // namespace
}  // namespace firmlog::test
