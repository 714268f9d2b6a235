#include <algorithm>
#include <csignal>

#include "tests/cli/cli_fixture.h"

namespace firmlog::test {
namespace {

using namespace std::string_literals;

TEST_P(CliTest, ReadSelectsByPositionTimeAndKey) {
  sh_.Out("seq 12 | firmlog append log; firmlog append log --key k 13 14");
  EXPECT_EQ(sh_.Out("firmlog read log --from 010 --limit 2"), Seq(10, 11));
  EXPECT_EQ(sh_.Out("firmlog read log --limit 0"), "");
  EXPECT_EQ(sh_.Out("firmlog read log --key k"), Seq(13, 14));
  EXPECT_EQ(sh_.Out("firmlog read log --since 1h --until now"), Seq(1, 14));
  EXPECT_EQ(sh_.Out("firmlog read log --until 2020-01-01"), "");
  EXPECT_EQ(sh_.Out("firmlog read log --since "
                    "$(firmlog tail log -n 1 --json | jq -r .time)"),
            Seq(13, 14));
  EXPECT_EQ(sh_.Out("firmlog tail log"), Seq(5, 14));
  EXPECT_EQ(sh_.Out("firmlog tail log -n0; firmlog tail log -n 99"),
            Seq(1, 14));
  EXPECT_TRUE(Exits(sh_.Run("firmlog read log --from 16"), 7, "15"));
  sh_.Out("firmlog trim log --before 5");
  EXPECT_TRUE(Exits(sh_.Run("firmlog read log --from 2"), 7,
                    "firmlog read log --from 5"));
}

TEST_P(CliTest, JsonIsValidAndLossless) {
  const std::string text =
      "\"q\" \\ \0\x1b\x7f\r\t \u00e9\u009b\u2028\uffff\U0010ffff\n\n"s;
  // A lone byte, cut short, overlong, a surrogate, and past U+10FFFF.
  const std::string binary =
      "a\x80\n\xe2\x82\n\xc0\xaf\n\xed\xa0\x80\n\xf4\x90\x80\x80\n";
  sh_.Out("firmlog append log", text + binary);
  EXPECT_EQ(sh_.Out("firmlog read log --json --limit 2 | jq -r .body"), text);
  EXPECT_EQ(sh_.Out("firmlog read log --json --from 3 | jq -r .body_base64 | "
                    "while read -r x; do base64 -d <<<$x; echo; done"),
            binary);
  EXPECT_EQ(
      sh_.Out(R"(firmlog append log $'a\nb' --key $'\xff' --header 'n"=a=b' \
                   --header 'n"=' --header $'x=\xfe' >/dev/null
                 firmlog tail log -n 1 --json | jq -c 'del(.time)')"),
      R"({"lsn":8,"body":"a\nb","key_base64":"/w==","headers":[)"
      R"({"name":"n\"","value":"a=b"},{"name":"n\"","value":""},)"
      R"({"name":"x","value_base64":"/g=="}]})"
      "\n");
}

TEST_P(CliTest, ATerminalSeesControlBytesEscaped) {
  sh_.Out("firmlog append log", "\x1b[2J\r\t\u00e9\xff\u009b\n");
  EXPECT_EQ(sh_.Out("script -qec 'firmlog read log' /dev/null"),
            "\\x1b[2J\\x0d\t\u00e9\\xff\\xc2\\x9b\r\n");
}

TEST_P(CliTest, ACursorResumesWhereTheLastReadEnded) {
  sh_.Out("seq 9 | firmlog append log; firmlog trim log --before 3");
  EXPECT_EQ(sh_.Out("firmlog read log --cursor c --limit 2"), Seq(3, 4));
  EXPECT_EQ(sh_.Out("firmlog read log --cursor c"), Seq(5, 9));
  EXPECT_EQ(sh_.Out("firmlog read log --cursor c; firmlog cursor get log c"),
            "10\n");
}

TEST_P(CliTest, ACursorPassesOnlyWhatWasWrittenOut) {
  const std::string read = "firmlog read log --cursor c";
  const auto cursor = [&] {
    return std::stoull(sh_.Out("firmlog cursor get log c"));
  };
  sh_.Out("seq 300000 | firmlog append log");
  EXPECT_TRUE(Exits(sh_.Run(read + " >/dev/full"), 1, "No space left"));
  EXPECT_TRUE(Exits(sh_.Run(read + " >&-"), 1, "standard output"));
  EXPECT_EQ(cursor(), 1U);

  // The file fills up in the middle of record 284.
  EXPECT_TRUE(
      Exits(sh_.Run("ulimit -f 1; " + read + " >part"), 1, "too large"));
  ASSERT_EQ(sh_.Out("cat part"), Seq(1, 300).substr(0, 1024));
  EXPECT_EQ(cursor(), 284U);

  // A signal comes while the pipe is full of what nobody has come back for.
  const std::string piped = sh_.Out("mkfifo pipe; " + read + R"( >pipe &
      exec <pipe; head -c 1; kill -TERM $!; wait $! || [ $? = 143 ]; cat)");
  const uint64_t next = 284 + std::ranges::count(piped, '\n');
  EXPECT_LT(next, 300000U);
  EXPECT_TRUE(piped.starts_with(Seq(284, next - 1)));
  EXPECT_EQ(cursor(), 284U);

  const ProcessResult closed = sh_.Run(read + " | head -n 1");
  EXPECT_EQ(closed.exit_code, 128 + SIGPIPE);
  EXPECT_EQ(closed.out + closed.err, Seq(284, 284));
  EXPECT_EQ(cursor(), 284U);

  EXPECT_EQ(sh_.Out(read + " | wc -l"), "299717\n");
  EXPECT_EQ(cursor(), 300001U);
}

TEST_P(CliTest, ACursorIsNeverAheadOfAPipesReader) {
  sh_.Out("seq 2000 | firmlog append log");
  int cursors = 0;
  // How many records the cursor passes. The reader must print `count`.
  const auto passed = [&](const std::string& rest, uint64_t count) {
    const std::string name = "c" + std::to_string(++cursors);
    EXPECT_EQ(sh_.Run("firmlog read log --cursor " + name + rest).out,
              Seq(1, count))
        << rest;
    return std::stoull(sh_.Out("firmlog cursor get log " + name)) - 1;
  };
  EXPECT_EQ(passed(" | true", 0), 0U);
  EXPECT_EQ(passed(" --limit 2 | head -n 1", 1), 0U);
  EXPECT_LE(passed(" -f | head -n 100", 100), 100U);
  EXPECT_LE(passed(" | head -n 1999", 1999), 1999U);
  // It dies with a record that it has read and not handled.
  EXPECT_LE(passed(" | while read n; do [ $n = 50 ] && kill -KILL $BASHPID; "
                   "echo $n; done",
                   49),
            49U);
  // The same with the last record that a following read has.
  EXPECT_LE(passed(" -f | sed -n '2000q; p'", 1999), 1999U);

  EXPECT_EQ(passed(" --limit 1 | head -n 1", 1), 1U);
  EXPECT_EQ(passed(" | while read n; do echo $n; done", 2000), 2000U);
  EXPECT_EQ(passed(" -f --limit 2000 | cat", 2000), 2000U);
}

TEST_P(CliTest, AFollowingReadOutlastsARestartButNotAnotherOwner) {
  const auto tail = sh_.Start("firmlog read log --cursor c --follow");
  sh_.Out("firmlog append log one");
  ASSERT_TRUE(tail->WaitForOut("one\n"));
  daemon_.Restart();
  sh_.Out("firmlog append log two");
  ASSERT_TRUE(sh_.Eventually("firmlog cursor get log c", "3\n"));
  sh_.Out("firmlog cursor set log c 1; firmlog append log three");
  const ProcessResult result = tail->Wait();
  EXPECT_TRUE(Exits(result, 5, "could not move cursor \"c\" from LSN 3 to 4"));
  EXPECT_EQ(result.out, "one\ntwo\nthree\n");
}

TEST_P(CliTest, AnIdleFollowingReadEndsOnASignalOrWithItsPipe) {
  sh_.Out("firmlog append log one");
  EXPECT_EQ(sh_.Run("firmlog tail log -f | head -n 1").exit_code,
            128 + SIGPIPE);
  const auto tail = sh_.Start("firmlog tail log -f");
  ASSERT_TRUE(tail->WaitForOut("one\n"));
  tail->Signal(SIGINT);
  EXPECT_EQ(tail->Wait().exit_code, 128 + SIGINT);
}

}  // namespace
}  // namespace firmlog::test
