// Queues through backup, restore and repair, on the simulated medium.

#include "absl/strings/match.h"
#include "common/long_waits.h"
#include "server/tools/repair.h"
#include "server/tools/restore.h"
#include "tests/engine/queue_fixture.h"
#include "tests/recover/busy_store.h"
#include "tests/recover/history_test.h"

namespace firmlog::test {
namespace {

using enum firmlog::Verdict;

class QueueRecoveryTest : public WithQueue<BusyStoreTest> {
 protected:
  // Room for a few dozen lone entries between checkpoints, on any medium.
  QueueRecoveryTest() {
    tuning_.geometry = {{64 << 10, 4, 8 << 10}};
    tuning_.journal_buffer_bytes = 256 << 10;
  }

  void RepairAndOpen() {
    ASSERT_TRUE(
        Must(tools::Repair(medium_, options_, tuning_)).report.damaged());
    Restart();
  }
};

TEST_P(QueueRecoveryTest, ARestoredQueueGoesOnFromItsBackup) {
  Create({.backoff_millis = 1000, .dead_letter_log = "dead"});
  Fill(1, 5);
  Worker worker = Join(5);
  ASSERT_OK(Say(worker, {Take(worker).lease, kReject, "redriven"}));
  ASSERT_EQ(Must(engine_->Redrive("log", "q")).redriven, 1);
  worker = Join(5);
  std::ranges::sort(worker->deliveries, {},
                    [](const Delivered& each) { return each.lease.lsn; });
  ASSERT_OK(Say(worker, Result(Take(worker))));
  ASSERT_OK(Say(worker, {Take(worker).lease, kRetry, "again"}));
  ASSERT_OK(Say(worker, {Take(worker).lease, kReject, "bad"}));
  ASSERT_OK(BackUp(medium_));
  ASSERT_OK(Say(worker, Result(Take(worker))));
  const uint64_t old_id = Describe().id;

  Stop();
  options_.data_dir = "/restored";
  ASSERT_OK(tools::Restore(medium_, "/backup", options_, tuning_));
  ASSERT_OK(Open());
  const auto pinned = std::make_shared<TestWorker>(
      *engine_, engine::WorkerIdentity{"log", old_id, "q"});
  pinned->Say({});
  EXPECT_EQ(Must(engine_->ListPending("log", "q")).records.at(0).error,
            "again");
  Settle();
  EXPECT_TRUE(FailsWith(pinned->ended.value(), Reason::kLogReplaced));
  EXPECT_EQ(Must(engine_->Redrive("log", "q")).redriven, 1);
  worker = Join(5);
  for (int i = 0; i < 500 && Queue().backlog != 0; ++i) {
    worker->deliveries.empty()
        ? Pass(100)
        : Say(worker, Result(Take(worker))).IgnoreError();
  }
  Texts outputs = Bodies("out");
  std::ranges::sort(outputs);
  EXPECT_EQ(outputs, (Texts{"1", "2", "3", "4", "5"}));
}

TEST_P(QueueRecoveryTest, ItStopsAtDamageAndCountsWhatARepairGivesUp) {
  Create();
  Fill(1, 5);
  Stop();
  Rot("/data/archive", Body(3));
  ASSERT_OK(Open());
  EXPECT_EQ(Drain(Join(5)), (LsnList{1, 2}));
  EXPECT_TRUE(absl::StrContains(Queue().problem, "corrupt"));
  Stop();
  RepairAndOpen();
  EXPECT_EQ(Drain(Join(5)), (LsnList{4, 5}));
  EXPECT_EQ(Queue().lost, 1);
  EXPECT_EQ(Queue().backlog, 0);
}

TEST_P(QueueRecoveryTest, ALostSettlementCostsOnlyItsOwnRecordAnotherRun) {
  Create();
  Fill(1, 3);
  const Worker worker = Join(3);
  Checkpoint();
  ASSERT_OK(Say(worker, {Take(worker).lease, kReject, "<lost entry>"}));
  ASSERT_OK(Say(worker, Result(Take(worker))));
  ASSERT_OK(Say(worker, {Take(worker).lease, kReject, "kept"}));
  LosePower();
  Rot("/data/journal", "<lost entry>");
  RepairAndOpen();
  EXPECT_EQ(Drain(Join(3)), LsnList{1});
  EXPECT_EQ(Bodies("out"), Texts{"2"});
  EXPECT_EQ(Queue().rejected, 1);
}

TEST_P(QueueRecoveryTest, AQueueWhoseCreationIsLostComesBackIfItWasOpened) {
  Fill(1, 2);
  Checkpoint();
  Must(engine_->CreateQueue("log", "first", {}));
  ASSERT_OK(engine_->DeleteQueue("log", "first"));
  Must(engine_->CreateQueue("log", "q", {.lease_millis = 0x414243}));
  Must(engine_->UpdateQueue("log", "q", {.lease_millis = 5000}));
  const Worker worker = Join(1);
  ASSERT_OK(Say(worker, {Take(worker).lease}));
  LosePower();
  Rot("/data/journal", std::string("CBA\0\0", 5));
  RepairAndOpen();
  EXPECT_EQ(Queue().settings.lease_millis, 5000);
  EXPECT_EQ(Drain(Join(1)), LsnList{2});
}

FIRMLOG_ON_BOTH_MEDIA(QueueRecoveryTest);

class TieredQueueTest : public WithQueue<HistoryTest> {
 protected:
  TieredQueueTest() { options_.tier = bucket_.Options(); }

  // As on the daemon's thread, which leaves the bucket to the fetcher.
  void PassWithoutWaiting(int64_t millis) {
    for (; millis > 0; millis -= 100) {
      while (core_->archive().segments().cold()->FetchWanted()) {
      }
      const NoLongWaits impatient;
      Pass(100);
    }
  }
};

TEST_P(TieredQueueTest, ARecordInTheBucketKeepsItsKeyFromARedrivenOne) {
  using Answer = SimulatedBucket::Verdict;
  Create({.order_by_key = true,
          .lease_millis = 3'600'000,
          .dead_letter_log = "dead"});
  AppendKeys("aaa");
  Worker worker = Join(1);
  ASSERT_OK(Say(worker, {Take(worker).lease, kReject}));
  const engine::Lease lease = Take(worker).lease;
  Pass(200);
  Fill(4, 900);
  Tend();
  ASSERT_FALSE(FilesEndingIn(".tier").empty());
  Must(engine_->Redrive("log", "q"));
  Restart();

  bucket_.hook = [](SimulatedBucket::Call) { return Answer::kFailBefore; };
  worker = Connect(1);
  worker->Say({}, {lease}, 4);
  PassWithoutWaiting(2000);
  EXPECT_TRUE(absl::StrContains(Queue().problem, "bucket")) << Queue().problem;
  EXPECT_TRUE(worker->answers.empty());

  bucket_.hook = [](SimulatedBucket::Call) { return Answer::kProceed; };
  Restart();  // A failed fetch is remembered by the real clock.
  worker = Connect(1);
  worker->Say({}, {lease}, 4);
  PassWithoutWaiting(3000);
  EXPECT_EQ(Queue().problem, "");
  EXPECT_EQ(Held(worker), (LsnList{4, 5, 6}));
  EXPECT_OK(Say(worker, {lease}));
  EXPECT_EQ(Held(worker).back(), 1);
}

FIRMLOG_ON_BOTH_MEDIA(TieredQueueTest);

}  // namespace

}  // namespace firmlog::test
