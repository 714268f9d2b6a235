// What a daemon opens to others unless it is told to.

#include <sys/stat.h>

#include <filesystem>

#include "tests/security/fixture.h"

namespace firmlog::test {
namespace {

using ExposureTest = SecurityTest;

TEST_F(ExposureTest, BeyondLoopbackItNeedsTlsAndAuthentication) {
  // In a network of its own, "every address" reaches nobody.
  const Flags alone = {"unshare", "--map-root-user", "--net"};
  if (RunProcess({alone[0], alone[1], alone[2], "true"}).exit_code != 0)
    GTEST_SKIP() << "cannot make a network namespace";
  const auto started = [&alone](const Flags& flags) {
    const TestDaemon daemon({.flags = flags, .start = false});
    Flags command = daemon.Command();
    command.insert(command.begin(), alone.begin(), alone.end());
    Process process(command);
    EXPECT_TRUE(process.WaitForErr(" ready\n")) << process.err();
    return process.err();
  };
  const KeyPair own = Certify(dir_, "server");
  const std::string open = "--listen=0.0.0.0:7420";
  const std::string cert = "--tls-cert=" + own.cert;
  const std::string key = "--tls-key=" + own.key;
  const std::string access = AccessFlag(Token("t") + " admin *");

  EXPECT_TRUE(
      Says(RefusedStart({open}, alone), "--tls-key) and authentication"));
  EXPECT_TRUE(
      Says(RefusedStart({open, cert, key}, alone), "needs authentication"));
  EXPECT_TRUE(Says(RefusedStart({open, access}, alone), "needs TLS"));
  EXPECT_FALSE(Says(started({open, cert, key, access}), "whoever"));
  EXPECT_FALSE(Says(started({open, cert, key, "--tls-client-ca=" + own.cert}),
                    "whoever"));
  EXPECT_TRUE(Says(started({"--insecure", open}), "whoever can reach 0.0.0.0"));

  const std::string config = dir_ / "config";
  PutText(config, "insecure = true\n");
  EXPECT_TRUE(Says(started({open, access, "--config", config}), "unencrypted"));
  EXPECT_TRUE(
      Says(RefusedStart({open, "--config", config, "--insecure=false"}, alone),
           "not a loopback"));
  EXPECT_TRUE(Says(RefusedStart({"--insecure=no"}), "not true or false"));

  const std::string metrics = "--metrics=0.0.0.0:7421";
  EXPECT_TRUE(Says(RefusedStart({"--listen=off", metrics}, alone),
                   "the metrics have no TLS"));
  EXPECT_TRUE(
      Says(started({"--listen=off", metrics, "--insecure"}), "sees the names"));
  EXPECT_TRUE(Says(started({"--listen=off", metrics, "--public-metrics"}),
                   "sees the names"));
  EXPECT_TRUE(
      Says(RefusedStart({open, "--public-metrics"}, alone), "needs TLS"));
}

TEST_F(ExposureTest, FilesAndTheSocketArePrivateWhateverTheUmask) {
  using std::filesystem::perms;
  const mode_t mask = umask(0);
  Start({}, {"log"});
  umask(mask);
  ASSERT_OK(Must(Client::Connect(daemon_->ring_address()))->Append("log", "x"));
  const auto expect_private = [this] {
    int count = 0;
    for (const auto& entry :
         std::filesystem::recursive_directory_iterator(daemon_->dir().path())) {
      ++count;
      // A file may be renamed meanwhile.
      if (const auto status = entry.status(); exists(status)) {
        EXPECT_EQ(status.permissions() & ~perms::owner_all, perms::none)
            << entry.path();
      }
    }
    EXPECT_GT(count, 4);
  };
  expect_private();
  ASSERT_EQ(daemon_->Stop(), 0);
  expect_private();
}

}  // namespace
}  // namespace firmlog::test
