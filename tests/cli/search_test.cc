// Filters, --reverse, and several logs at once.

#include <algorithm>
#include <csignal>

#include "tests/cli/cli_fixture.h"

namespace firmlog::test {
namespace {

// A search goes over gRPC whatever the transport, so one will do.
class CliSearchTest : public testing::Test {
 protected:
  CliSearchTest() { sh_.Out("firmlog create log"); }

  // The numbers 1 to 6 take turns in web-a and web-b; web-c stays empty.
  void FillWebLogs() {
    sh_.Out(R"(for log in a b c; do firmlog create web-$log; done
               for n in 1 3 5; do
                 firmlog append web-a $n; firmlog append web-b $((n + 1))
               done)");
  }
  // Runs the command that a failure suggests.
  std::string FollowHint(const ProcessResult& failed) {
    constexpr std::string_view kLead = "without those records: ";
    const size_t at = failed.err.find(kLead);
    return at == std::string::npos
               ? "no hint in " + failed.err
               : sh_.Out(failed.err.substr(at + kLead.size()));
  }

  TestDaemon daemon_;
  Shell sh_{daemon_.unix_address()};
};

TEST_F(CliSearchTest, FiltersCombineAndCanBeNegated) {
  sh_.Out(R"(firmlog append log 'Error 1' 'ok 2' --header app=web --key k
             firmlog append log 'error 3' 'ok 4' --header app=a=b
             firmlog append log 'error 5')");
  const auto numbers = [this](const std::string& command) {
    return sh_.Out("firmlog " + command + " | tr -dc 0-9");
  };
  EXPECT_EQ(numbers("read log --grep error"), "35");
  EXPECT_EQ(numbers("read log --grep error -i --grep '[13]$'"), "13");
  EXPECT_EQ(numbers("read log --not-grep ERROR --ignore-case"), "24");
  EXPECT_EQ(numbers("read log --header app --not-header app=web"), "34");
  EXPECT_EQ(numbers("read log --header app=a=b --grep ok"), "4");
  EXPECT_EQ(numbers("read log --header app="), "");
  EXPECT_EQ(numbers("read log --not-header app"), "5");
  EXPECT_EQ(numbers("read log --not-key k --limit 2"), "34");
  EXPECT_EQ(numbers("read log --reverse --since 1h --until now"), "54321");
  EXPECT_EQ(numbers("read log --reverse --from 2 --before 5 --limit 2"), "43");
  EXPECT_EQ(numbers("tail log -n 2 --grep ok"), "24");
  EXPECT_EQ(numbers("tail log -n 1 --key k"), "2");
  EXPECT_EQ(numbers("read log --cursor c --grep ok --limit 1"), "2");
  EXPECT_EQ(numbers("read log --cursor c --grep 4"), "4");
  EXPECT_EQ(numbers("read log --cursor c"), "");
  EXPECT_EQ(
      sh_.Out("firmlog tail log -n 1 --time"),
      sh_.Out(
          R"sh(firmlog tail log -n 1 --json | jq -r '.time + " " + .body')sh"));
}

TEST_F(CliSearchTest, WhatHasNoMeaningIsRefused) {
  for (const auto& [arguments, cause] :
       std::vector<std::pair<std::string, std::string>>{
           {"log --grep 'a('", "missing )"},
           {"log --grep ''", "empty"},
           {"log --grep $'\\xff'", "UTF-8"},
           {"log --grep $'a\\r'", "carriage return"},
           {"log --header 'a =b'", "space"},
           {"log --header =b", "name"},
           {"log -i", "needs --grep"},
           {"log --reverse --follow", "--follow"},
           {"log --reverse --cursor c", "--cursor"},
           {"log other --from 2", "one log"},
           {"'l*' --cursor c", "one log"},
           {"'l*g'", "only at the end"}}) {
    EXPECT_TRUE(Exits(sh_.Run("firmlog read " + arguments), 2, cause));
  }
  EXPECT_TRUE(Exits(sh_.Run("firmlog read log missing"), 4, "\"missing\""));
  EXPECT_TRUE(Exits(sh_.Run("firmlog tail log 'x*'"), 4, "\"x*\""));
}

TEST_F(CliSearchTest, SeveralLogsAreMergedByTime) {
  FillWebLogs();
  const std::string all =
      "web-a 1\nweb-b 2\nweb-a 3\nweb-b 4\nweb-a 5\nweb-b 6\n";
  EXPECT_EQ(sh_.Out("firmlog read 'web-*'"), all);
  EXPECT_EQ(sh_.Out("firmlog read web-b web-a 'w*' '*'"), all);
  EXPECT_EQ(sh_.Out("firmlog read 'web-*' --reverse | tac"), all);
  EXPECT_EQ(sh_.Out("firmlog read 'web-*' --reverse --not-grep 5 --limit 3"),
            "web-b 6\nweb-b 4\nweb-a 3\n");
  EXPECT_EQ(sh_.Out("firmlog tail 'web-*' -n 3 --not-grep 6"),
            "web-a 3\nweb-b 4\nweb-a 5\n");
  EXPECT_EQ(sh_.Out("firmlog tail 'web-*' -n 0"), "");
  EXPECT_EQ(
      sh_.Out(R"(firmlog read 'web-*' --json | jq -r '.log + " " + .body')"),
      all);
  sh_.Out(R"(firmlog append web-c $'one\ntwo')");
  EXPECT_EQ(sh_.Out("firmlog read 'web-c*' --time | cut -d ' ' -f 2-"),
            "web-c one\nweb-c two\n");
}

TEST_F(CliSearchTest, LongLogsThatGrewTogetherAreMergedInOrder) {
  sh_.Out(R"(for log in a b c; do
               firmlog create big-$log
               seq 60000 | firmlog append big-$log &
             done; wait)");
  EXPECT_EQ(sh_.Out(R"(export LC_ALL=C
      for log in a b c; do firmlog read "big-$log*" --time; done |
        sort -s -k 1,2 >sorted
      firmlog read 'big-*' --time | cmp - sorted &&
      firmlog read 'big-*' --time --reverse | tac | cmp - sorted &&
      firmlog tail 'big-*' --time -n 70000 | cmp - <(tail -n 70000 sorted) &&
      wc -l <sorted)"),
            "180000\n");
}

TEST_F(CliSearchTest, FollowingGoesOnPastQuietNewAndDeletedLogs) {
  FillWebLogs();
  sh_.Out("seq 100 | xargs -P 4 -I N firmlog create web-quiet-N --timeout 60s");
  const auto tail = sh_.Start("firmlog tail 'web-*' -n 2 -f --not-grep skip");
  ASSERT_TRUE(tail->WaitForOut("web-a 5\nweb-b 6\n"));
  sh_.Out("firmlog append web-c skip 7");
  ASSERT_TRUE(tail->WaitForOut("web-c 7\n"));
  sh_.Out("firmlog create web-new; firmlog append web-new 8");
  ASSERT_TRUE(tail->WaitForOut("web-new 8\n"));
  sh_.Out("firmlog delete web-b");
  ASSERT_TRUE(tail->WaitForErr("\"web-b\" is gone"));
  daemon_.Restart();
  sh_.Out("firmlog append web-a 9");
  ASSERT_TRUE(tail->WaitForOut("web-a 9\n"));
  tail->Signal(SIGINT);
  const ProcessResult result = tail->Wait();
  EXPECT_EQ(result.exit_code, 128 + SIGINT);
  EXPECT_EQ(result.out, "web-a 5\nweb-b 6\nweb-c 7\nweb-new 8\nweb-a 9\n");
}

TEST_F(CliSearchTest, ALongSearchShowsProgressOnATerminalAndCanBeInterrupted) {
  // Minutes of work for the expression below.
  sh_.Out(
      "seq 3000000 | tr -d '\\n' | tr 0-9 aabbababba | fold -w 2000 | "
      "firmlog append log");
  for (const std::string logs : {"log", "log*"}) {
    const auto search = sh_.Start("script -qec \"exec firmlog read '" + logs +
                                  "' --grep 'a[ab]{999}[^ab]'\" /dev/null");
    ASSERT_TRUE(search->WaitForOut(" records, as far as 2"));
    ASSERT_TRUE(search->Write("\x03"));
    EXPECT_EQ(search->Wait().exit_code, 128 + SIGINT);
  }
}

TEST_F(CliSearchTest, TheWayPastMissingRecordsKeepsTheSearch) {
  sh_.Out(R"(firmlog append log "it's 1" "it's 2" other "IT'S 4" "it's rotten" \
               "it's 6" --header 'a b=$c'
             firmlog append log "it's 7"; firmlog trim log --before 2)");
  ASSERT_EQ(daemon_.Stop(), 0);
  sh_.Out("grep -rl rotten " + daemon_.data_dir() +
          "/archive | xargs sed -i s/rotten/ROTTEN/");
  daemon_.Start();
  const std::string search = R"( --grep "it's\s" -i --header 'a b=$c')";

  const ProcessResult trimmed =
      sh_.Run("firmlog read log --from 1 --limit 2" + search);
  EXPECT_EQ(trimmed.exit_code, 7);
  EXPECT_EQ(FollowHint(trimmed), "it's 2\nIT'S 4\n");
  const ProcessResult backwards =
      sh_.Run("firmlog read log --reverse" + search);
  EXPECT_EQ(backwards.exit_code, 8);
  EXPECT_EQ(backwards.out, "it's 6\n");
  EXPECT_EQ(FollowHint(backwards), "IT'S 4\nit's 2\n");
  for (const std::string command :
       {"firmlog tail log", "firmlog read 'log*'"}) {
    EXPECT_EQ(FollowHint(sh_.Run(command + search)), "it's 6\n");
  }
}

}  // namespace
}  // namespace firmlog::test
