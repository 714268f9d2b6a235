// The commands that manage logs, cursors and producers.

#include "absl/strings/str_cat.h"
#include "tests/cli/cli_fixture.h"

namespace firmlog::test {
namespace {

TEST_P(CliTest, GlobalOptionsGoBeforeOrAfterTheCommand) {
  EXPECT_EQ(sh_.Out(R"(server=$FIRMLOG_SERVER; FIRMLOG_SERVER=ring:$PWD/none
      firmlog --server "$server" --json info | jq -r .medium
      firmlog info --json --server "$server" --timeout 30s | jq .log_count
      firmlog info --server="$server" | grep survives | tr -s ' ')"),
            "emulated\n1\nsurvives: process crash\n");
  EXPECT_EQ(sh_.Out("firmlog info --json | jq -c '[.role, .group]'"),
            "[\"single\",\"\"]\n");
}

TEST_P(CliTest, CreateUpdateListAndDelete) {
  const std::string settings =
      " --json | jq -c '[.index_keys, .max_age_seconds, .max_bytes, "
      ".when_full, .trim_consumed, .protected]'";
  EXPECT_EQ(sh_.Out("firmlog describe log" + settings),
            "[false,0,0,\"drop_oldest\",false,false]\n");
  // A log may have a command's name.
  EXPECT_EQ(sh_.Out("firmlog create list --index-keys --keep 1h30m --max-size "
                    "10gb --when-full refuse --trim-consumed" +
                    settings),
            "[true,5400,10000000000,\"refuse\",true,false]\n");
  EXPECT_EQ(sh_.Out("firmlog update list --keep 1500ms --no-trim-consumed" +
                    settings),
            "[true,2,10000000000,\"refuse\",false,false]\n");
  for (const std::string word : {"drop-oldest", "drop_oldest"}) {
    sh_.Out("firmlog update list --when-full refuse");
    EXPECT_EQ(sh_.Out(absl::StrCat("firmlog update list --when-full ", word,
                                   settings)),
              "[true,2,10000000000,\"drop_oldest\",false,false]\n");
  }
  EXPECT_TRUE(Exits(sh_.Run("firmlog create list"), 5, "list"));
  EXPECT_EQ(sh_.Out("firmlog list | tr -s ' '"),
            "NAME RECORDS FIRST_LSN NEXT_LSN STORED_BYTES\n"
            "list 0 1 1 0B\nlog 0 1 1 0B\n");
  EXPECT_EQ(sh_.Out("firmlog list --prefix li --json | jq -r .name"), "list\n");
  EXPECT_EQ(sh_.Out("firmlog delete list; firmlog list --json | jq -r .name"),
            "log\n");
}

TEST_P(CliTest, ALogCanBeSetToForgetTrimmedKeys) {
  EXPECT_EQ(sh_.Out(R"(firmlog create keyed --index-keys --forget-keys
      firmlog append keyed --key k a; firmlog trim keyed --before 2
      firmlog append keyed --key k --expect-key-lsn 0 b
      firmlog describe keyed | grep forget | tr -s ' '
      firmlog list | awk '{ print $1, $NF }')"),
            "1\n2\n2\nforget_keys: yes\nNAME FORGET_KEYS\nkeyed yes\nlog no\n");
  EXPECT_EQ(sh_.Out("firmlog update keyed --no-forget-keys --json | jq "
                    ".forget_keys; firmlog fence keyed >token"),
            "false\n");
  EXPECT_TRUE(Exits(sh_.Run("firmlog update keyed --forget-keys"), 5, "token"));
  sh_.Out("firmlog update keyed --forget-keys --fence $(<token)");
  EXPECT_TRUE(Exits(sh_.Run("firmlog update log --forget-keys"), 2, "keys"));
}

TEST_P(CliTest, EveryCommandReportsAnUnknownLog) {
  for (const std::string command :
       {"describe typo", "update typo --keep 1d", "delete typo",
        "append typo a", "append typo", "read typo", "read typo --cursor c",
        "tail typo -f", "latest typo k", "fence typo", "trim typo --before 1",
        "cursor list typo", "cursor set typo c", "producer get typo p",
        "bench --log typo"}) {
    EXPECT_TRUE(Exits(sh_.Run("firmlog " + command), 4, "typo")) << command;
  }
}

TEST_P(CliTest, AnUnknownLogIsSuggestedOnlyWhereOneIsWanted) {
  for (const std::string command : {"append new a", "tail new -f"}) {
    EXPECT_TRUE(
        Exits(sh_.Run("firmlog " + command), 4, "firmlog create new\n"));
  }
  EXPECT_EQ(sh_.Run("firmlog delete new").err.find("create"),
            std::string::npos);
}

TEST_P(CliTest, AFenceShutsOutAppendTrimAndDelete) {
  sh_.Out("firmlog fence log --expect 0 >old; firmlog fence log >new");
  for (const std::string command :
       {"fence log --expect $(<old)", "append log a",
        "append log a --fence $(<old)", "trim log --before 1", "delete log"}) {
    EXPECT_TRUE(Exits(sh_.Run("firmlog " + command), 5, "token")) << command;
  }
  EXPECT_EQ(sh_.Out(R"(seq 3 | firmlog append log --fence $(<new)
                       firmlog trim log --before 2 --fence $(<new)
                       firmlog delete log --fence $(<new); firmlog list)"),
            "3\n2\n");
}

TEST_P(CliTest, CursorsMoveHoldAndCompare) {
  EXPECT_EQ(sh_.Out(R"(seq 9 | firmlog append log
                       firmlog cursor set log a --expect 0
                       firmlog cursor set log a 4 --expect 1
                       firmlog cursor set log a --hold
                       firmlog cursor set log b end
                       firmlog cursor list log | tr -s ' ')"),
            "9\n1\n4\n4\n10\nNAME NEXT_LSN LAG HOLDS\na 4 6 yes\nb 10 0 no\n");
  EXPECT_TRUE(Exits(sh_.Run("firmlog cursor set log a 7 --expect 5"), 5, "4"));
  EXPECT_TRUE(Exits(sh_.Run("firmlog cursor set log a 11"), 7, "10"));
  EXPECT_TRUE(Exits(sh_.Run("firmlog trim log --before 8"), 0,
                    "stopped at LSN 4, which cursor \"a\" holds"));
  EXPECT_EQ(
      sh_.Out(R"(firmlog cursor set log a --no-hold
                       firmlog trim log --before 8
                       firmlog cursor set log b oldest --json
                       firmlog cursor delete log a)"),
      "4\n8\n{\"name\":\"b\",\"next_lsn\":8,\"lag\":2,\"holds\":false}\n");
  EXPECT_TRUE(Exits(sh_.Run("firmlog cursor get log a"), 4, "\"a\""));
}

TEST_P(CliTest, AnAuditLogFromStartToEnd) {
  sh_.Out(R"(firmlog create audit --keep 400d --when-full refuse --protected
      printf '{"user":"%s"}\n' ann bo | firmlog append audit --header actor=app
      date -Ins >between
      printf '{"old":%d}\n' 1 2 3 >old.jsonl
      firmlog append audit --producer import-7 <old.jsonl)");
  daemon_.Restart();
  EXPECT_EQ(sh_.Out("firmlog append audit --producer import-7 <old.jsonl"),
            "5\n");
  for (const std::string command :
       {"trim audit --before 2", "delete audit", "update audit --keep 1s"}) {
    EXPECT_TRUE(Exits(sh_.Run("firmlog " + command), 5, "protected"));
  }
  EXPECT_EQ(sh_.Out(R"sh(
      firmlog read audit --since 2020-01-01T00:00Z --until "$(<between)" --json |
        jq -r '[.lsn, (.body | fromjson.user), .headers[0].value] | @csv')sh"),
            "1,\"ann\",\"app\"\n2,\"bo\",\"app\"\n");
  sh_.Out("firmlog read audit --since $(<between) | cmp - old.jsonl");
  const auto tail = sh_.Start("firmlog tail audit -n 1 -f");
  ASSERT_TRUE(tail->WaitForOut("{\"old\":3}\n"));
  sh_.Out("firmlog append audit late");
  ASSERT_TRUE(tail->WaitForOut("late\n"));
  EXPECT_EQ(tail->out(), "{\"old\":3}\nlate\n");
  sh_.Out("firmlog update audit --no-protected; firmlog delete audit");
  EXPECT_TRUE(Exits(tail->Wait(), 4, "audit"));
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(Over, CliTest, testing::Values("grpc", "ring"),
                         [](const auto& test) { return test.param; });

}  // namespace firmlog::test
