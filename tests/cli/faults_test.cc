// Crashes, damage, retention and a full disk, through the real programs.

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <tuple>

#include "tests/cli/cli_fixture.h"

namespace firmlog::test {
namespace {

// A compiler's complaints, colours included, and dpkg's log if there is one.
std::string RealLogText() {
  const ProcessResult compiler = RunProcess(
      {FIRMLOG_TEST_COMPILER, "-fsyntax-only", "-fdiagnostics-color=always",
       "-H", "-xc++", "-"},
      {.input = "#include <set>\nstruct A {};\nstd::set<A> s{A(), A()};\n"});
  EXPECT_NE(compiler.err.find("error"), std::string::npos);
  return ContentsOf("/var/log/dpkg.log") + compiler.err;
}

// Flips a bit in each place under `dir` that holds `text`. Returns how many.
int FlipBitIn(const std::string& dir, const std::string& text) {
  int flipped = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(dir)) {
    if (!entry.is_regular_file()) continue;
    const size_t at = ContentsOf(entry.path()).find(text);
    if (at == std::string::npos) continue;
    std::fstream file(entry.path());
    file.seekp(static_cast<std::streamoff>(at));
    file.put(static_cast<char>(text[0] ^ 1));
    ++flipped;
  }
  return flipped;
}

// The parameters are the medium and the transport.
class CliCrashTest
    : public testing::TestWithParam<std::tuple<std::string, std::string>> {};

TEST_P(CliCrashTest, AcknowledgedLinesOutlastTenWrapsAndAKill) {
  constexpr size_t kJournalBytes = size_t{16} << 20;
  const auto& [medium, transport] = GetParam();
  TestDaemon daemon({.medium = medium, .journal_size = "16MiB"});
  const Shell sh(transport == "ring" ? daemon.ring_address()
                                     : daemon.address());
  const std::string text = RealLogText();
  sh.Out("firmlog create log");
  const auto append = sh.Start("firmlog append log --json --timeout 1m");
  for (size_t sent = 0; sent < 11 * kJournalBytes; sent += text.size()) {
    ASSERT_TRUE(append->Write(text)) << append->err();
  }
  daemon.Kill();
  append->Signal(SIGTERM);
  const std::string counts = append->Wait().out;
  const double durable = JsonNumber(counts, "durable");

  daemon.Start();
  const std::string stored = sh.Out("firmlog read log");
  EXPECT_GT(stored.size(), 10 * kJournalBytes);
  // Unoptimized, std::count would take seconds.
  double lines = 0;
  for (size_t at = stored.find('\n'); at != std::string::npos; ++lines) {
    at = stored.find('\n', at + 1);
  }
  EXPECT_GE(lines, durable);
  EXPECT_LE(lines, durable + JsonNumber(counts, "unknown"));
  for (size_t at = 0; at < stored.size(); at += text.size()) {
    ASSERT_TRUE(
        text.starts_with(std::string_view(stored).substr(at, text.size())))
        << "after byte " << at;
  }
}

INSTANTIATE_TEST_SUITE_P(On, CliCrashTest,
                         testing::Combine(testing::Values("block", "emulated"),
                                          testing::Values("grpc", "ring")),
                         [](const auto& test) {
                           return std::get<0>(test.param) + "_" +
                                  std::get<1>(test.param);
                         });

TEST_P(CliTest, APipeRidesOutARestartWithEachLineOnce) {
  const auto append = sh_.Start("firmlog append log --timeout 1m");
  ASSERT_TRUE(append->Write(Seq(1, 300000)));
  daemon_.Restart();
  ASSERT_TRUE(append->Write(Seq(300001, 400000)));
  append->CloseInput();
  EXPECT_EQ(append->Wait().out, "400000\n") << append->err();
  EXPECT_TRUE(sh_.Out("firmlog read log") == Seq(1, 400000));
}

// Neither pipe is ever closed.
TEST_P(CliTest, ADaemonThatStopsMidwayFailsEveryPipeWithItsCounts) {
  sh_.Out("firmlog create other");
  const auto busy = sh_.Start("firmlog append log --timeout 2s");
  const auto quiet = sh_.Start("firmlog append other --timeout 2s");
  busy->Write(Seq(1, 500));
  quiet->Write("1\n");
  ASSERT_TRUE(
      sh_.Eventually("firmlog tail log -n 1; firmlog read other", "500\n1\n"));
  EXPECT_EQ(daemon_.Stop(), 0);
  busy->Write(Seq(501, 1000));
  EXPECT_TRUE(Exits(busy->Wait(), 3, "500 lines durable (last LSN 500), "));
  EXPECT_TRUE(
      Exits(quiet->Wait(), 3, "1 lines durable (last LSN 1), 0 uncertain"));
}

TEST_P(CliTest, LinesThatWereSentButNotAnsweredAreUncertain) {
  const auto append = sh_.Start("firmlog append log --timeout 2s");
  append->Write("1\n");
  ASSERT_TRUE(sh_.Eventually("firmlog read log", "1\n"));
  daemon_.process().Signal(SIGSTOP);
  ASSERT_TRUE(sh_.Eventually("cut -d ' ' -f 3 /proc/" +
                                 std::to_string(daemon_.process().pid()) +
                                 "/task/*/stat | sort -u",
                             "T\n"));
  append->Write("2\n3\n");
  EXPECT_TRUE(
      Exits(append->Wait(), 3, "1 lines durable (last LSN 1), 2 uncertain"));
}

TEST_P(CliTest, APausedFollowingReadMissesNothingOfABulkImport) {
  const std::string lines = "seq -f %01000.0f 60000";
  const auto tail = sh_.Start("firmlog read log -f --limit 60001 >copy");
  sh_.Out("firmlog append log first");
  ASSERT_TRUE(sh_.Eventually("cat copy", "first\n"));
  tail->Signal(SIGSTOP);
  EXPECT_EQ(sh_.Out(lines + " | firmlog append log"), "60001\n");
  tail->Signal(SIGCONT);
  EXPECT_EQ(tail->Wait().exit_code, 0);
  EXPECT_TRUE(
      Exits(sh_.Run("(echo first; " + lines + ") | cmp - copy"), 0, ""));
}

TEST_P(CliTest, AFlippedBitIsReportedAndLaterRecordsStay) {
  sh_.Out(R"(seq 499 | firmlog append log; firmlog append log 'record 500'
             seq 501 1000 | firmlog append log)");
  ASSERT_EQ(daemon_.Stop(), 0);
  ASSERT_EQ(FlipBitIn(daemon_.data_dir() + "/archive", "record 500"), 1);
  daemon_.Start();

  const ProcessResult read = sh_.Run("firmlog read log");
  EXPECT_EQ(read.out, Seq(1, 499));
  EXPECT_TRUE(Exits(read, 8, "\"log\""));
  EXPECT_TRUE(Exits(read, 8, "500"));
  EXPECT_TRUE(Exits(read, 8, "firmlog read log --from 501"));
  EXPECT_TRUE(Exits(sh_.Run("firmlog read log --cursor c"), 8,
                    "firmlog cursor set log c 501"));
  EXPECT_EQ(sh_.Out("firmlog cursor get log c"), "500\n");
  sh_.Out("firmlog append log 1001");
  // The hint gives the rest of the same read.
  const auto rest = [this](const std::string& command, const char* then = "") {
    return sh_.Out(command + " >/dev/null 2>err || true; " + then +
                   "eval \"$(sed -n 's/.*those records: //p' err)\"");
  };
  EXPECT_EQ(rest("firmlog read log --from 499 --limit 3"), "501\n502\n");
  EXPECT_EQ(rest("firmlog read log --key \"it's\" --since 1h"), "");
  EXPECT_EQ(rest("firmlog read log -f --before 503"), "501\n502\n");
  EXPECT_EQ(sh_.Out("firmlog read log --from 501"), Seq(501, 1001));
  EXPECT_EQ(rest("firmlog tail log -n 600", "firmlog append log 1002; "),
            "1002\n" + Seq(501, 1001));
}

TEST_P(CliTest, RetentionStopsAtAHoldingCursorAndTellsAnyOther) {
  sh_.Out(R"(seq 99 | firmlog append log; seq 100 1000 | firmlog append log
             firmlog cursor set log slow 10
             firmlog cursor set log billing 100 --hold
             firmlog cursor set log search 900 --hold
             firmlog update log --keep 1s)");
  ASSERT_TRUE(sh_.Eventually(
      "firmlog describe log --json | jq -c '[.first_lsn, .held_by]'",
      "[100,\"billing\"]\n"));
  const ProcessResult overtaken = sh_.Run("firmlog read log --cursor slow");
  EXPECT_TRUE(Exits(overtaken, 7, "firmlog cursor set log slow 100"));
  EXPECT_EQ(overtaken.out, "");
  EXPECT_EQ(sh_.Out("firmlog cursor get log slow"), "10\n");
  sh_.Out("firmlog cursor set log slow 100");
  EXPECT_EQ(sh_.Out("firmlog read log --cursor slow"), Seq(100, 1000));
}

TEST_P(CliTest, AQuotaRefusesUntilATrim) {
  const std::string append = "firmlog append log $(printf %060000d 0)";
  sh_.Out("firmlog update log --max-size 100kB --when-full refuse; " + append);
  EXPECT_TRUE(Exits(sh_.Run(append), 6, "0 records durable, 0 uncertain"));
  EXPECT_EQ(sh_.Out("firmlog trim log --before 2; " + append), "2\n2\n");
}

TEST(CliFullDiskTest, AppendsAreRefusedAndResumeWithNoRestart) {
  TestDaemon daemon({.medium = "block", .start = false});
  std::vector<std::string> command = {
      "unshare",
      "--map-root-user",
      "--mount",
      "sh",
      "-c",
      R"(mount -t tmpfs -o size=160m none "$0" && exec "$@")",
      daemon.dir().path()};
  std::vector<std::string> probe = command;
  probe.emplace_back("true");
  if (const ProcessResult mounted = RunProcess(probe); mounted.exit_code != 0) {
    GTEST_SKIP() << "cannot mount a private tmpfs here: " << mounted.err;
  }
  // Compression would soon make room again.
  for (const std::string& word : daemon.Command({"--compress=off"}))
    command.push_back(word);
  Process firmlogd(command);
  ASSERT_TRUE(firmlogd.WaitForErr(" ready\n")) << firmlogd.err();
  const Shell sh(daemon.address());
  sh.Out("ln -s /proc/" + std::to_string(firmlogd.pid()) + "/root" +
         daemon.dir().path() + " disk");
  const std::string long_lines = "yes $(printf %099999d 7) | head -n ";

  // The daemon's own records fill the disk, as far as it lets them.
  sh.Out(
      "firmlog create small; firmlog create big; firmlog create doomed; "
      "seq 1000 | firmlog append small; seq 1000 | firmlog append doomed");
  const ProcessResult filled =
      sh.Run("firmlog append big --json < <(" + long_lines + "2000)");
  ASSERT_TRUE(Exits(filled, 6, " 0 uncertain"));
  const auto stored = static_cast<uint64_t>(JsonNumber(filled.out, "durable"));
  ASSERT_GT(stored, 0U);
  // Another program takes every byte that is left.
  EXPECT_TRUE(Exits(sh.Run("cat /dev/zero >disk/hog"), 1, "No space left"));
  EXPECT_TRUE(Exits(sh.Run("firmlog append small x"), 6, "disk"));
  EXPECT_EQ(sh.Out("firmlog info --json | jq .disk_full"), "true\n");

  EXPECT_EQ(sh.Out("firmlog read small --cursor c"), Seq(1, 1000));
  EXPECT_EQ(sh.Out("firmlog read big | wc -l"), Seq(stored, stored));
  sh.Out("firmlog delete doomed; firmlog trim big --before " +
         std::to_string(stored + 1));
  EXPECT_TRUE(sh.Eventually(
      "(( $(stat -f -c '%a * %S' disk/) > 32 << 20 )) && echo free", "free\n"));
  ASSERT_TRUE(sh.Eventually("firmlog append small 1001", "1001\n"));
  EXPECT_EQ(sh.Out("firmlog read small"), Seq(1, 1001));
  EXPECT_TRUE(firmlogd.running()) << firmlogd.err();
}

}  // namespace
}  // namespace firmlog::test
