// firmlog work.

#include <gmock/gmock.h>

#include <csignal>

#include "tests/cli/cli_fixture.h"

namespace firmlog::test {
namespace {

using testing::HasSubstr;

// A script that notes its own process and one that it starts, and then waits
// for the file "go".
constexpr char kWaitingJob[] =
    "sh -c 'sleep 600 >/dev/null 2>&1 & echo $$ $! >>pids; "
    "until [ -e go ]; do sleep 0.02; done; cat'";

// The queue "q" of "log", and the log "out".
class CliWorkTest : public testing::Test {
 protected:
  CliWorkTest() {
    sh_.Out(
        "firmlog create log; firmlog create out; "
        "firmlog queue create log q --backoff 1ms");
  }

  double Count(const std::string& name) const {
    return JsonNumber(sh_.Out("firmlog queue describe log q --json"), name);
  }

  // Returns once two commands wait. A third record is left.
  std::unique_ptr<Process> StartWaitingJobs(const std::string& launcher = "") {
    sh_.Out("firmlog append log 1 2 3");
    auto worker = sh_.Start(
        launcher + " firmlog work log q -j2 --output out -- " + kWaitingJob);
    EXPECT_TRUE(sh_.Eventually("wc -l <pids", "2\n"));
    return worker;
  }

  // An orphan that nobody has reaped has no command line.
  testing::AssertionResult FirstJobsEnd() const {
    return sh_.Eventually(
        "for pid in $(head -2 pids); do cat /proc/$pid/cmdline || :; done; "
        "echo none",
        "none\n");
  }

  // The error that the command leaves on a new record.
  std::string ErrorOf(const std::string& arguments) const {
    sh_.Out(
        "firmlog append log x; firmlog create dead || :; "
        "firmlog queue update log q --dead-letters dead --max-attempts 1; "
        "firmlog work log q --until-empty " +
        arguments);
    const std::string letter = sh_.Out("firmlog tail dead -n1 --json");
    const std::string label = R"("firmlog.error","value":")";
    const size_t start = letter.find(label) + label.size();
    return letter.substr(start, letter.find("\"}", start) - start);
  }

  TestDaemon daemon_;
  Shell sh_{daemon_.address()};
};

TEST_P(CliTest, WorkOutputsEachRecordOnceAndKeepsAKeysOrder) {
  sh_.Out(
      "firmlog create out; "
      "firmlog queue create log q --order-by-key --backoff 1ms; "
      "for key in a b c; do seq 10 | firmlog append log --key $key; done");
  sh_.Out(
      "firmlog work log q --jobs 4 --output out --until-empty -- sh -c "
      "'echo $FIRMLOG_KEY $(cat); "
      "[ $((FIRMLOG_LSN % 3)) != 0 ] || [ $FIRMLOG_ATTEMPT = 2 ]'");
  for (const std::string key : {"a", "b", "c"}) {
    EXPECT_EQ(sh_.Out("firmlog read out | sed -n 's/^" + key + " //p'"),
              Seq(1, 10));
  }
  EXPECT_EQ(sh_.Out("firmlog read out --json | grep -c '\"key\":\"b\"'"),
            "10\n");
}

TEST_F(CliWorkTest, ABodyIsInputAndNeverShellText) {
  const std::string body("$(touch hit); \xff\0'", 17);
  sh_.Out("firmlog append log", body);
  EXPECT_EQ(sh_.Out("firmlog work log q --until-empty -- cat"), body);
  sh_.Out("firmlog append log x");
  EXPECT_EQ(sh_.Out("firmlog work log q --until-empty -- "
                    "printf '<%s>' '$(touch hit)' '' --json -- '[1,2]'; ls"),
            "<$(touch hit)><><--json><--><[1,2]>");
}

TEST_F(CliWorkTest, WhatACommandPrintsIsOneRecordByteForByte) {
  const auto bodies_with = [this](const std::string& options) {
    sh_.Out(R"(firmlog append log a 'b\n' '' 'c\nd\n\n')");
    sh_.Out("firmlog work log q --until-empty --output out " + options +
            R"sh( -- sh -c 'printf "$(cat)"')sh");
    return sh_.Out(
        "firmlog tail out -n4 --json | grep -o '\"body\":[^,]*' | cut -c8- | "
        "tr -d '\\n'");
  };
  EXPECT_EQ(bodies_with(""), R"("a""b\n""""c\nd\n\n")");
  EXPECT_EQ(bodies_with("--trim-newline"), R"("a""b""""c\nd\n")");
}

TEST_F(CliWorkTest, ALargeInputMayBeIgnoredOrReadLate) {
  const std::string body(1 << 20, 'x');
  sh_.Out("firmlog append log", body);
  sh_.Out("firmlog work log q --until-empty -- true");
  sh_.Out("firmlog append log", body);
  const ProcessResult result = sh_.Run(
      "firmlog work log q --until-empty --output out --trim-newline -- "
      "sh -c 'seq 100000 >&2; cat; echo'");
  EXPECT_EQ(result.exit_code, 0);
  EXPECT_TRUE(result.err == Seq(1, 100000));
  EXPECT_TRUE(sh_.Out("firmlog read out") == body + "\n");
}

TEST_F(CliWorkTest, AFailureIsARetryThatSaysWhy) {
  EXPECT_EQ(ErrorOf("--output out -- sh -c 'echo a; echo why >&2; exit 7'"),
            "exit status 7: why");
  EXPECT_EQ(ErrorOf("-- sh -c 'kill -PIPE $$'"),
            "killed by signal 13 (SIGPIPE)");
  const std::string error = ErrorOf("-- sh -c 'seq -s, 9999 >&2; exit 1'");
  EXPECT_EQ(error.size(), 256);
  EXPECT_THAT(error, testing::MatchesRegex("exit status 1: .*,9998,9999"));
  for (const std::string command : {"yes", "head -c 1048577 /dev/zero"}) {
    EXPECT_EQ(ErrorOf("--output out -- " + command),
              "the output is over a record's limit of 1MiB");
  }
  EXPECT_EQ(sh_.Out("firmlog read out"), "");
}

TEST_F(CliWorkTest, ACommandGetsItsRecordsFactsAndOnlyThreeDescriptors) {
  sh_.Out("firmlog append log --key 'a b' 1");
  EXPECT_EQ(sh_.Out("FIRMLOG_KEY=stale firmlog work log q --until-empty -- env "
                    "| grep -E '^FIRMLOG_(LOG|QUEUE|LSN|ATTEMPT|KEY)='"),
            "FIRMLOG_LOG=log\nFIRMLOG_QUEUE=q\nFIRMLOG_LSN=1\n"
            "FIRMLOG_ATTEMPT=1\nFIRMLOG_KEY=a b\n");
  // The limit is too low for so many jobs, and the commands still get it.
  sh_.Out(
      "seq 20 | firmlog append log; ulimit -Sn 40; "
      "firmlog work log q --until-empty -j20 --output out --trim-newline -- "
      "sh -c 'ls /proc/$$/fd; ulimit -n; sleep 0.1'");
  EXPECT_EQ(sh_.Out("firmlog read out | sort -u"), "0\n1\n2\n40\n");
}

TEST_F(CliWorkTest, AKeyThatIsTooLongForAVariableIsLeftOut) {
  sh_.Out(
      "for size in 65536 131071; do "
      "firmlog append log --key $(printf %0${size}d 0) x; done; "
      "FIRMLOG_KEY=stale firmlog work log q --until-empty --output out "
      "--trim-newline -- sh -c 'echo ${#FIRMLOG_KEY}'");
  EXPECT_EQ(sh_.Out("firmlog read out --json | "
                    "jq -r '\"\\(.body) \\(.key | length)\"'"),
            "65536 65536\n0 131071\n");
}

TEST_F(CliWorkTest, APendingRecordsLongKeyIsCutOnlyInTheTable) {
  sh_.Out(
      "firmlog queue create log ordered --order-by-key; "
      "firmlog append log --key $(printf %09999d 0) x");
  const auto worker =
      sh_.Start("firmlog work log ordered -- " + std::string(kWaitingJob));
  const std::string pending = "firmlog queue pending log ordered ";
  EXPECT_TRUE(
      sh_.Eventually(pending + "--json | jq '.key | length'", "9999\n"));
  EXPECT_THAT(sh_.Out(pending),
              testing::HasSubstr(" " + std::string(256, '0') + "... "));
}

TEST_F(CliWorkTest, AMistakeFailsAtOnceAndUsesNoAttempt) {
  sh_.Out(
      "firmlog append log 1; echo true >plain; cp plain bare; chmod +x bare");
  const std::string work = "firmlog work log q ";
  EXPECT_TRUE(Exits(sh_.Run(work + "-- no-such"), 2, "no such program"));
  EXPECT_TRUE(Exits(sh_.Run(work + "-- 'echo x'"), 2, "sh -c"));
  EXPECT_TRUE(Exits(sh_.Run(work + "-- ./plain"), 2, "Permission denied"));
  EXPECT_TRUE(Exits(sh_.Run(work + "-- ./bare"), 2, "#!/bin/sh"));
  EXPECT_TRUE(Exits(sh_.Run(work + "--output none -- touch hit"), 4,
                    "firmlog create none"));
  EXPECT_TRUE(Exits(sh_.Run("firmlog work log none -- touch hit"), 4,
                    "firmlog queue create log none"));
  sh_.Out("firmlog fence out");
  EXPECT_TRUE(Exits(sh_.Run(work + "--output out -- cat"), 5, "fence"));
  EXPECT_EQ(sh_.Run(work + "-- yes | true").exit_code, 128 + SIGPIPE);
  EXPECT_EQ(sh_.Out(work + "--until-empty -- printenv FIRMLOG_ATTEMPT; ls"),
            "1\nbare\nplain\n");
}

TEST_F(CliWorkTest, WhatACommandLeavesRunningIsEnded) {
  sh_.Out(
      "firmlog append log 1; firmlog work log q --until-empty --output out -- "
      "sh -c 'sleep 600 & echo $! >pids; printf x'");
  EXPECT_EQ(sh_.Out("firmlog read out"), "x\n");
  EXPECT_TRUE(FirstJobsEnd());
}

// As a terminal does, this signals the worker's whole group.
TEST_F(CliWorkTest, TheFirstSignalLetsCommandsFinish) {
  const auto worker = StartWaitingJobs("setsid");
  ASSERT_EQ(kill(-worker->pid(), SIGINT), 0);
  ASSERT_TRUE(worker->WaitForErr("signal again"));
  sh_.Out("touch go");
  EXPECT_EQ(worker->Wait().exit_code, 0);
  EXPECT_EQ(sh_.Out("firmlog read out | sort"), Seq(1, 2));
  EXPECT_EQ(Count("backlog"), 1);
}

TEST_F(CliWorkTest, TheSecondSignalEndsCommandsAndReleasesTheirRecords) {
  const auto worker = StartWaitingJobs();
  worker->Signal(SIGTERM);
  ASSERT_TRUE(worker->WaitForErr("signal again"));
  worker->Signal(SIGTERM);
  EXPECT_EQ(worker->Wait().exit_code, 128 + SIGTERM);
  EXPECT_TRUE(FirstJobsEnd());
  EXPECT_EQ(
      sh_.Out("firmlog work log q --until-empty -- printenv FIRMLOG_ATTEMPT"),
      "1\n1\n1\n");
}

TEST_F(CliWorkTest, NoCommandOutlivesAKilledWorker) {
  sh_.Out("firmlog queue update log q --lease 1s");
  const auto worker = StartWaitingJobs();
  worker->Signal(SIGKILL);
  EXPECT_TRUE(FirstJobsEnd());
  sh_.Out("firmlog work log q --until-empty --output out -- cat");
  EXPECT_EQ(sh_.Out("firmlog read out | sort"), Seq(1, 3));
}

TEST_F(CliWorkTest, ACommandThatLosesItsLeaseIsEndedEvenIfItResists) {
  sh_.Out("firmlog queue update log q --lease 500ms --max-lease 500ms");
  EXPECT_THAT(ErrorOf("-- sh -c 'trap \"\" TERM; echo $$ >pids; sleep 600'"),
              HasSubstr("lease"));
  EXPECT_TRUE(FirstJobsEnd());
}

TEST_F(CliWorkTest, AChangeToTheQueueIsNoOutageAndItsDeletionEndsTheWork) {
  const auto worker = StartWaitingJobs();
  sh_.Out("firmlog queue update log q --lease 1m; firmlog queue redrive log q");
  sh_.Out("firmlog queue delete log q");
  EXPECT_TRUE(Exits(worker->Wait(), 4, "no queue"));
  EXPECT_THAT(worker->err(), testing::Not(HasSubstr("lost the daemon")));
  EXPECT_TRUE(FirstJobsEnd());
}

TEST_F(CliWorkTest, WorkRidesOutARestartAndSaysSo) {
  const auto worker = StartWaitingJobs();
  daemon_.Kill();
  ASSERT_TRUE(worker->WaitForErr("lost the daemon"));
  sh_.Out("touch go");
  daemon_.Start();
  EXPECT_TRUE(sh_.Eventually("firmlog read out | sort", Seq(1, 3)));
  worker->Signal(SIGTERM);
  EXPECT_TRUE(Exits(worker->Wait(), 0, "the daemon is back"));
}

}  // namespace
}  // namespace firmlog::test
