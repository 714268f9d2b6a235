// firmlog queue, and the queues' rows in firmlog top.

#include <gmock/gmock.h>

#include "tests/cli/cli_fixture.h"

namespace firmlog::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

TEST_P(CliTest, AQueueIsCreatedChangedListedAndDeleted) {
  EXPECT_EQ(sh_.Out("firmlog queue list"), "");
  sh_.Out("firmlog create dead; firmlog append log 1 2 3");
  EXPECT_EQ(
      sh_.Out("firmlog queue create log q --order-by-key --lease 2s --backoff "
              "3s --max-backoff 4s --max-lease 5m --max-pending 6 "
              "--max-attempts 7 --dead-letters dead --from 2"),
      "");
  const std::string settings =
      R"("order_by_key":true,"lease_millis":2000,"max_lease_millis":300000,)"
      R"("backoff_millis":3000,"max_backoff_millis":4000,)"
      R"("dead_letter_log":"dead","max_attempts":7,"max_pending":6})";
  EXPECT_THAT(sh_.Out("firmlog queue describe log q --json"),
              HasSubstr(settings));
  EXPECT_THAT(sh_.Out("firmlog queue describe log q"),
              ContainsRegex("problem: +-\nbacklog: +2\n.*\nmax_lease: +5m\n"));
  EXPECT_THAT(
      sh_.Out("firmlog queue update log q --no-dead-letters --json"),
      HasSubstr(R"("dead_letter_log":"","max_attempts":0,"max_pending":6)"));

  // A queue may be named like a command.
  sh_.Out("firmlog queue create log list --only-new");
  sh_.Out("firmlog queue create dead work");
  EXPECT_EQ(sh_.Out("firmlog queue list | awk '{print $1, $2, $3}'"),
            "LOG NAME BACKLOG\ndead work 0\nlog list 0\nlog q 2\n");
  EXPECT_TRUE(Exits(sh_.Run("firmlog trim log --before 4"), 0,
                    "LSN 2, which queue \"q\" holds"));
  sh_.Out("firmlog queue delete log q");
  EXPECT_EQ(sh_.Out("firmlog queue list log --json | wc -l"), "1\n");
}

TEST_P(CliTest, AQueuesFailuresHaveTheStatusesOfTheirKin) {
  sh_.Out("firmlog queue create log q");
  EXPECT_TRUE(Exits(sh_.Run("firmlog queue create log q"), 5, "exists"));
  for (const std::string command :
       {"describe", "delete", "pending", "redrive", "update --lease 1s"}) {
    EXPECT_TRUE(
        Exits(sh_.Run("firmlog queue " + command + " log none"), 4, "none"));
  }
  EXPECT_TRUE(Exits(sh_.Run("firmlog queue create none q"), 4,
                    "to create it: firmlog create none"));
  EXPECT_TRUE(Exits(sh_.Run("firmlog queue create log r --dead-letters dead"),
                    4, "to create it: firmlog create dead"));
  EXPECT_TRUE(
      Exits(sh_.Run("firmlog queue update log q --lease 1ms"), 2, "lease"));
}

TEST_P(CliTest, PendingEscapesKeysAndErrorsAndAStoppedQueueSaysWhy) {
  sh_.Out(
      "firmlog queue create log q --order-by-key --max-pending 1 --backoff 1h "
      "--max-backoff 1h; firmlog append log --key $'k\\e[2J' 1; "
      "firmlog append log 2");
  const auto worker = sh_.Start(
      R"(firmlog work log q -- sh -c 'printf "a\033[2J\n\377" >&2; exit 3')");
  ASSERT_TRUE(
      sh_.Eventually("firmlog queue pending log q | grep -c retrying", "1\n"));
  EXPECT_THAT(sh_.Out("firmlog queue pending log q"),
              HasSubstr(R"(k\x1b[2J  exit status 3: a\x1b[2J\x0a\xff)"));
  EXPECT_THAT(sh_.Out("firmlog queue pending log q --json"),
              HasSubstr(R"("key":"k\u001b[2J","error_base64":)"));
  EXPECT_THAT(sh_.Out("firmlog queue describe log q"),
              ContainsRegex("problem: +[^-\n]*pending"));
  EXPECT_THAT(sh_.Out("firmlog queue list"), HasSubstr("PROBLEM"));

  EXPECT_TRUE(
      sh_.Eventually("firmlog top -n1 --interval 100ms | "
                     "awk '/^log q/ {print $4, $6, $7, $8, $9}'",
                     "2 0 1 0 STOPPED\n"));
  EXPECT_THAT(sh_.Out("firmlog top -n1 --interval 100ms --json"),
              ContainsRegex(R"("queues":\[\{"log":"log","name":"q",.*)"
                            R"("backlog":2,.*"stopped":true\}\])"));
}

TEST_P(CliTest, DeadLettersAreRedriven) {
  sh_.Out(
      "firmlog create dead; firmlog append log 1 2 3; firmlog queue create log "
      "q --backoff 1ms --max-attempts 2 --dead-letters dead");
  sh_.Out("firmlog work log q --until-empty -- false");
  EXPECT_EQ(sh_.Out("firmlog read dead | sort"), Seq(1, 3));
  EXPECT_EQ(sh_.Out("firmlog queue redrive log q --limit 1"), "1\n");
  EXPECT_EQ(sh_.Out("firmlog queue redrive log q --json"),
            "{\"redriven\":2,\"queue_is_full\":false}\n");
  EXPECT_EQ(sh_.Out("firmlog work log q --until-empty -- awk 1 | sort"),
            Seq(1, 3));
}

TEST(CliQueueTest, PendingListsEveryPageUnderOneHeading) {
  const TestDaemon daemon;
  const Shell sh(daemon.address());
  sh.Out(
      "firmlog create log; seq 1010 | firmlog append log; "
      "firmlog queue create log q --backoff 1h --max-backoff 1h");
  const auto worker = sh.Start("firmlog work log q --jobs 4 -- false");
  ASSERT_TRUE(sh.Eventually("firmlog queue pending log q | grep -c retrying",
                            "1010\n"));
  EXPECT_EQ(sh.Out("firmlog queue pending log q | cut -d' ' -f1"),
            "LSN\n" + Seq(1, 1010));
}

}  // namespace
}  // namespace firmlog::test
