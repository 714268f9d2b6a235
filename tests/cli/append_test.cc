#include <csignal>

#include "firmlog/limits.h"
#include "tests/cli/cli_fixture.h"

namespace firmlog::test {
namespace {

using namespace std::string_literals;

TEST_P(CliTest, AppendKeepsEveryByteOfALine) {
  const std::string input =
      "\xef\xbb\xbf"
      "crlf\r\n\n\nnul\0nul\n\xff\xfe\n \t\r"s;
  EXPECT_EQ(sh_.Out("firmlog append log", input), "6\n");
  EXPECT_EQ(sh_.Out("firmlog append log </dev/null"), "");
  EXPECT_EQ(sh_.Out("firmlog read log"), input + "\n");
}

TEST_P(CliTest, AppendTakesArgumentsLiterallyAndAtomically) {
  EXPECT_EQ(sh_.Out("firmlog append log '[1,2]' '' ++ list %% -5 --key '[k]' "
                    "'{}' -- --json -- '[]'; firmlog read log --key '[k]'"),
            "10\n[1,2]\n\n++\nlist\n%%\n-5\n{}\n--json\n--\n[]\n");
  EXPECT_TRUE(Exits(sh_.Run("firmlog append log $(seq 32769)"), 2,
                    "0 records durable, 0 uncertain"));
  EXPECT_EQ(sh_.Out("firmlog append log $(seq 32768) --json"),
            R"({"last_lsn":32778,"durable":32768,"skipped":0,"unknown":0})"
            "\n");
}

TEST_P(CliTest, AppendGivesEveryRecordTheWritersTime) {
  sh_.Out(
      "firmlog append log none; firmlog append log --writer-time @0 a b; "
      "echo c | firmlog append log --writer-time 1969-12-31T23:59:59.5Z");
  EXPECT_EQ(sh_.Out("firmlog read log --since 1h --json | jq -r .writer_time"),
            "null\n1970-01-01T00:00:00.000000000Z\n"
            "1970-01-01T00:00:00.000000000Z\n1969-12-31T23:59:59.500000000Z\n");
  // The time takes 8 bytes from the longest line.
  EXPECT_TRUE(Exits(sh_.Run("firmlog append log --writer-time now",
                            std::string(kMaxRecordBytes - 7, 'x')),
                    2, "1048568 bytes"));
}

TEST_P(CliTest, ARerunNeedsTheSameWritersTime) {
  const std::string append = "firmlog append log --producer p --writer-time ";
  EXPECT_EQ(sh_.Out(append + "@1", "a\n"), "1\n");
  EXPECT_EQ(sh_.Out(append + "@1", "a\nb\n"), "2\n");
  EXPECT_NE(sh_.Run(append + "@2", "a\nb\nc\n").err.find("writer's time"),
            std::string::npos);
  EXPECT_EQ(sh_.Out("firmlog read log"), "a\nb\n");
}

TEST_P(CliTest, EveryCommandTakesALongKey) {
  EXPECT_EQ(
      sh_.Out("firmlog create keyed --index-keys; k=$(printf %0100000d 0); "
              "firmlog append keyed --key ${k}1 --expect-key-lsn 0 a; "
              "firmlog append keyed --key ${k}2 --expect-key-lsn 0 b; "
              "firmlog append keyed --key ${k}1 --expect-key-lsn 1 c; "
              "firmlog read keyed --key ${k}1; firmlog latest keyed ${k}2; "
              "firmlog tail keyed -n 1 --json | jq '.key | length'"),
      "1\n2\n3\na\nc\nb\n100001\n");
}

TEST_P(CliTest, AppendRefusesALongLineAndKeepsThoseBefore) {
  const std::string longest(kMaxRecordBytes, 'x');
  const ProcessResult result = sh_.Run(
      "firmlog append log", "a\n" + longest + "\n" + longest + "x\nz\n");
  EXPECT_TRUE(Exits(result, 2, "line 3: "));
  EXPECT_TRUE(Exits(result, 2, "2 lines durable (last LSN 2), 0 uncertain"));
  EXPECT_TRUE(sh_.Out("firmlog read log") == "a\n" + longest + "\n");
  EXPECT_TRUE(Exits(sh_.Run("firmlog append log </dev/zero"), 2, "line 1: "));
}

TEST_P(CliTest, AppendTakesTextThatLooksLikeASlipIfItIsMeant) {
  EXPECT_EQ(
      sh_.Out("firmlog append log --key=--k --key=--k '\u201ca b\u201d' "
              "\u22125 1\u00a0kg -- \u2014key -; firmlog read log --key=--k"),
      "5\n\u201ca b\u201d\n\u22125\n1\u00a0kg\n\u2014key\n-\n");
}

TEST_P(CliTest, AppendCutsOrSkipsALongLineIfAsked) {
  // With the key, the limit falls within the last character.
  const std::string kept(kMaxRecordBytes - 2, 'x');
  const std::string input = "a\n" + kept + "\u00e9\n" + kept + "yy" + kept +
                            kept + "\nz\n" + kept + "..";
  const std::string append = "firmlog append log --key k --long-lines ";
  EXPECT_TRUE(Exits(sh_.Run(append + "skip", input), 0, "line 5: "));
  EXPECT_EQ(sh_.Out("firmlog read log"), "a\nz\n");
  EXPECT_TRUE(Exits(sh_.Run(append + "cut", input), 0, "line 3: "));
  EXPECT_TRUE(sh_.Out("firmlog read log --from 3") ==
              "a\n" + kept + "\n" + kept + "y\nz\n" + kept + ".\n");
}

TEST_P(CliTest, AQuotaTakesTheSameLinesHoweverTheyArrive) {
  // Lines of one size, so that the quota has room for exactly 700.
  const std::string lines = "seq -f %01000.0f ";
  const std::string quota = sh_.Out(
      lines + "700 | firmlog append log >/dev/null; " + lines +
      "3000 >file; firmlog describe log --json | jq -j .stored_bytes+500");
  for (const std::string command :
       {"firmlog append q <file",
        "dd if=file bs=777 status=none | firmlog append q --expect-next 1",
        "firmlog append q --producer p <file"}) {
    sh_.Out("firmlog create q --when-full refuse --max-size " + quota);
    EXPECT_TRUE(Exits(sh_.Run(command), 6,
                      "700 lines durable (last LSN 700), 0 uncertain"))
        << command;
    sh_.Out("firmlog read q | cmp - <(" + lines + "700)");
    if (command.find("producer") == command.npos) sh_.Out("firmlog delete q");
  }
  EXPECT_EQ(sh_.Out("firmlog update q --max-size 0; firmlog append q "
                    "--producer p <file; firmlog read q | cmp - file"),
            "3000\n");
}

TEST_P(CliTest, AppendReportsStreamsThatDoNotWork) {
  EXPECT_TRUE(Exits(sh_.Run("firmlog append log <&-"), 1, "standard input"));
  EXPECT_TRUE(Exits(sh_.Run("firmlog append log <."), 1, "Is a directory"));
  EXPECT_TRUE(Exits(sh_.Run("firmlog append log a >/dev/full"), 1,
                    "1 records durable"));
}

TEST_P(CliTest, AppendSendsAQuietLineAtOnceAndCountsOnASignal) {
  for (const int signal : {SIGINT, SIGTERM}) {
    const std::string line = "signal " + std::to_string(signal) + "\n";
    const auto append = sh_.Start("firmlog append log");
    append->Write(line + "half a li");
    ASSERT_TRUE(sh_.Eventually("firmlog tail log -n 1", line));
    append->Signal(signal);
    EXPECT_TRUE(Exits(append->Wait(), 128 + signal, "1 lines durable"));
    EXPECT_EQ(sh_.Out("firmlog tail log -n 1"), line);
  }
}

TEST_P(CliTest, AppendShowsProgressOnATerminal) {
  const auto append = sh_.Start(
      "script -qec '(echo a; until [ -e seen ]; do sleep 0.1; echo b; done) | "
      "firmlog append log' /dev/null");
  EXPECT_TRUE(append->WaitForOut(" lines read, "));
  sh_.Out("touch seen");
  EXPECT_EQ(append->Wait().exit_code, 0);
}

TEST_P(CliTest, ExpectNextCoversEveryBatchOfAPipe) {
  EXPECT_EQ(sh_.Out("seq 200000 | firmlog append log --expect-next 1"),
            "200000\n");
  EXPECT_TRUE(
      Exits(sh_.Run("firmlog append log --expect-next 7", Seq(1, 99999)), 5,
            "0 lines durable, 0 uncertain"));
  const auto append = sh_.Start("firmlog append log --expect-next 200001");
  append->Write("mine\n");
  ASSERT_TRUE(sh_.Eventually("firmlog tail log -n 1", "mine\n"));
  sh_.Out("firmlog append log theirs");
  append->Write("too late\n");
  EXPECT_TRUE(Exits(append->Wait(), 5,
                    "1 lines durable (last LSN 200001), 0 uncertain"));
}

TEST_P(CliTest, ExpectKeyLsnCoversEveryBatchAndIgnoresOtherKeys) {
  sh_.Out("firmlog create keyed --index-keys");
  const std::string command = "firmlog append keyed --key k --expect-key-lsn ";
  const auto append = sh_.Start(command + "0 --producer p");
  append->Write("1\n");
  ASSERT_TRUE(sh_.Eventually("firmlog latest keyed k", "1\n"));
  sh_.Out("firmlog append keyed --key other x");
  append->Write(Seq(2, 100000));
  append->CloseInput();
  EXPECT_EQ(append->Wait().out, "100001\n");
  // The rerun's condition follows on from what is stored.
  EXPECT_EQ(sh_.Out(command + "0 --producer p", Seq(1, 100001)), "100002\n");
  EXPECT_TRUE(Exits(sh_.Run(command + "0 y"), 5, "100002"));
  EXPECT_EQ(sh_.Out(command + "100002 y"), "100003\n");
  EXPECT_TRUE(Exits(sh_.Run("firmlog latest keyed new"), 4, "\"new\""));
  sh_.Out("firmlog trim keyed --before 3");
  EXPECT_TRUE(Exits(sh_.Run("firmlog latest keyed other"), 7, "LSN 2"));
}

TEST_P(CliTest, AnInterruptedImportResumesAndStoresEachLineOnce) {
  const std::string input = Seq(1, 600000);
  size_t given = 0;
  for (const int signal : {SIGINT, SIGKILL, SIGTERM}) {
    given += input.size() / 4;
    const auto append = sh_.Start("firmlog append log --producer import");
    ASSERT_TRUE(append->Write(std::string_view(input).substr(0, given)))
        << append->err();
    append->Signal(signal);
    EXPECT_EQ(append->Wait().exit_code, 128 + signal);
    // Ends whatever the killed process left in flight.
    if (signal == SIGKILL) daemon_.Restart();
  }
  const ProcessResult rest =
      sh_.Run("firmlog append log --producer import --expect-next 1", input);
  EXPECT_TRUE(Exits(rest, 0, "skipped"));
  EXPECT_EQ(rest.out, "600000\n");
  EXPECT_TRUE(sh_.Out("firmlog read log") == input);
}

TEST_P(CliTest, AProducerRefusesAnotherInput) {
  const std::string append = "firmlog append log --producer p";
  EXPECT_EQ(sh_.Out(append, "a\nb\n"), "2\n");
  EXPECT_TRUE(Exits(sh_.Run(append, "a\nB\nc\n"), 5, "differ"));
  EXPECT_TRUE(Exits(sh_.Run(append + " --key k", "a\nb\nc\n"), 5, "differ"));
  EXPECT_TRUE(Exits(sh_.Run(append, "a\n"), 5, "has only 1"));
  EXPECT_TRUE(Exits(sh_.Run(append, ""), 5, "has only 0"));
  EXPECT_EQ(sh_.Out(append + " a b c; firmlog producer get log p --json | "
                             "jq -c '[.records, .last_lsn]'"),
            "3\n[3,3]\n");
  sh_.Out("firmlog producer delete log p; " + append + " d");
  EXPECT_EQ(sh_.Out("firmlog read log"), "a\nb\nc\nd\n");
}

// None of these inputs is closed before it has had its verdict.
TEST_P(CliTest, AProducerDoesNotWaitInSilenceOnAShorterInput) {
  const std::string append = "firmlog append log --producer p";
  sh_.Out("firmlog append log x; seq 300 | " + append +
          "; firmlog append log y; seq 1000 | " + append);
  const auto rotated = sh_.Start(append);
  const auto gapped = sh_.Start(append);
  const auto same = sh_.Start(append);
  rotated->Write(Seq(401, 1000));
  gapped->Write(Seq(1, 500) + Seq(502, 600));
  same->Write(Seq(1, 600));
  EXPECT_TRUE(Exits(rotated->Wait(), 5, "differ"));
  EXPECT_TRUE(Exits(gapped->Wait(), 5, "differ"));
  ASSERT_TRUE(same->WaitForErr("has given 600 so far")) << same->err();
  same->Write(Seq(601, 1001));
  same->CloseInput();
  EXPECT_EQ(same->Wait().out, "1003\n");
}

TEST_P(CliTest, AProducerIsNotBlamedForWhatWasTrimmed) {
  const std::string append = "firmlog append log --producer p";
  sh_.Out("seq 1000 | " + append + "; firmlog trim log --before 300");
  const auto same = sh_.Start(append);
  const auto other = sh_.Start(append);
  same->Write(Seq(1, 600));
  other->Write(Seq(2, 600));
  EXPECT_TRUE(Exits(other->Wait(), 5, "differ"));
  same->Write(Seq(601, 1001));
  same->CloseInput();
  EXPECT_EQ(same->Wait().out, "1001\n");
}

}  // namespace
}  // namespace firmlog::test
