// Order, fairness, bounds and redrives of queues, on the simulated medium.

#include <algorithm>

#include "absl/strings/match.h"
#include "tests/engine/queue_fixture.h"

namespace firmlog::test {
namespace {

using enum firmlog::Verdict;

class QueueBacklogTest : public WithQueue<StoreTest> {
 protected:
  void RejectAll(const Worker& worker) {
    while (!worker->deliveries.empty())
      ASSERT_OK(Say(worker, {Take(worker).lease, kReject, "bad"}));
  }
};

TEST_P(QueueBacklogTest, AKeyWaitsThroughItsBackOffWhileOthersGoOn) {
  Create({.order_by_key = true, .backoff_millis = 1000});
  AppendKeys("aab--b");
  const Worker worker = Join(8);
  EXPECT_EQ(Held(worker), (LsnList{1, 3, 4, 5}));
  ASSERT_OK(Say(worker, {Take(worker).lease, kRetry}));
  EXPECT_EQ(Drain(worker), (LsnList{3, 4, 5, 6}));
  EXPECT_EQ(Must(engine_->ListPending("log", "q")).records.at(0).key, "a");
  Pass(1300);
  EXPECT_EQ(Drain(worker), (LsnList{1, 2}));
}

TEST_P(QueueBacklogTest, AHotKeyHidesNoOtherWhateverTheBounds) {
  tuning_.queue_key_places = 4;
  Restart();
  Create({.order_by_key = true, .max_pending = 3});
  std::string keys(1500, 'h');
  for (int i = 0; i < 700; ++i) keys += i % 2 == 0 ? "hc" : "dh";
  AppendKeys(keys + std::string(2100, 'c') + "h");
  Worker worker = Join(3);
  EXPECT_EQ(Take(worker).lease.lsn, 1);
  EXPECT_EQ(Drain(worker).size(), 2800);

  Restart();
  worker = Join(3);
  Pass(1300);
  const LsnList hot = Drain(worker);
  EXPECT_EQ(hot.size(), 2201);
  EXPECT_TRUE(std::ranges::is_sorted(hot));
  EXPECT_EQ(Queue().backlog, 0);
}

TEST_P(QueueBacklogTest, NeitherDelayedNorEagerRetriesStopFreshWork) {
  Create({.backoff_millis = 0});
  AppendKeys(std::string(210, '-'));
  const Worker worker = Join(1);
  for (int i = 0; i < 200; ++i)
    ASSERT_OK(Say(worker, {Take(worker).lease, kRetry, "", 60'000}));
  for (int i = 0; i < 20; ++i) {
    const engine::Lease lease = Take(worker).lease;
    ASSERT_OK(Say(worker, {lease, lease.lsn == 201 ? kRetry : kDone}));
  }
  EXPECT_EQ(Queue().done, 9);
  const PendingPage page = Must(engine_->ListPending("log", "q", 150, 51));
  EXPECT_EQ(page.next_lsn, 201);
  EXPECT_EQ(Must(engine_->ListPending("log", "q", 201)).records.at(0).worker,
            "w101");
}

TEST_P(QueueBacklogTest, AtItsLimitOfPendingRecordsItSaysSo) {
  Create({.max_pending = 2});
  Fill(1, 3);
  Worker worker = Join(8);
  while (!worker->deliveries.empty())
    ASSERT_OK(Say(worker, {Take(worker).lease, kRetry, "", 60'000}));
  Restart();
  worker = Join(8);
  EXPECT_TRUE(worker->deliveries.empty());
  EXPECT_TRUE(absl::StrContains(Queue().problem, "2 are pending"));
  Must(engine_->UpdateQueue("log", "q", {.max_pending = 3}));
  EXPECT_EQ(Drain(worker), LsnList{3});
  EXPECT_EQ(Queue().problem, "");
}

TEST_P(QueueBacklogTest, AtItsLimitOfRowsItSaysSoAndStillDrains) {
  tuning_.queue_finished_rows = 2;
  Restart();
  Create({.order_by_key = true});
  AppendKeys("h" + std::string(1100, '-') + "h");
  Worker worker = Join(200);
  const Delivered stuck = Take(worker);
  Drain(worker);
  Pass(1100);
  AppendKeys(std::string(1100, '-'));
  Restart();
  worker = Join(200);
  Pass(1300);
  Drain(worker);
  EXPECT_TRUE(absl::StrContains(Queue().problem, "in 2 places"));
  EXPECT_NE(Queue().backlog, 2);
  ASSERT_OK(Say(worker, {stuck.lease}));
  Drain(worker);
  Pass(1100);
  Drain(worker);
  EXPECT_EQ(Queue().backlog, 0);
}

TEST_P(QueueBacklogTest, RetentionStopsAtTheOldestUnfinishedRecord) {
  Create({.lease_millis = 3'600'000});
  Must(engine_->UpdateLog("log", {.max_age_seconds = 1}).Wait());
  Fill(1, 5);
  const Worker worker = Join(5);
  worker->deliveries.erase(worker->deliveries.begin() + 2);
  Drain(worker);
  Pass(5000);
  core_->janitor().Step();
  EXPECT_EQ(Describe().first_lsn, 3);
  EXPECT_EQ(Describe().held_by, "queue q");
  EXPECT_EQ(Queue().oldest_age_nanos, 5 * kNanosInSecond);
  ASSERT_OK(engine_->DeleteQueue("log", "q"));
  core_->janitor().Step();
  EXPECT_EQ(Describe().first_lsn, 6);
  EXPECT_TRUE(worker->ended.has_value());
}

TEST_P(QueueBacklogTest, AWorkerThatAwaitsTheEndWaitsForEveryRecord) {
  Create({.backoff_millis = 1000});
  Fill(1, 1);
  const Worker other = Join(1);
  const Worker worker = Connect(1, "q", /*until_empty=*/true);
  worker->Say({}, {}, 1);
  ASSERT_OK(Say(other, {Take(other).lease, kRetry}));
  other->Stop();
  Pass(1300);
  EXPECT_FALSE(worker->ended.has_value());
  EXPECT_EQ(Drain(worker), LsnList{1});
  EXPECT_OK(worker->ended.value());
}

TEST_P(QueueBacklogTest, AWorkerWithNoRoomIsPassedOver) {
  Create();
  const Worker full = Join(4);
  full->is_full = true;
  const Worker other = Join(4);
  Fill(1, 6);
  Settle();
  EXPECT_EQ(Held(other).size(), 4);
  full->is_full = false;
  Pass(100);
  EXPECT_EQ(Held(full).size(), 2);
}

TEST_P(QueueBacklogTest, ARedriveBringsEachBackOnceAndToItsQueueAlone) {
  Create({.dead_letter_log = "dead"});
  Must(engine_->CreateQueue("log", "other", {.dead_letter_log = "dead"}));
  Fill(1, 4);
  RejectAll(Join(4));
  RejectAll(Join(4, "other"));
  Must(engine_->Trim("log", 3, 0));
  EXPECT_EQ(Must(engine_->Redrive("log", "q", 3)).redriven, 3);
  Restart();
  EXPECT_EQ(Must(engine_->Redrive("log", "q")).redriven, 1);
  EXPECT_EQ(Must(engine_->Redrive("log", "q")).redriven, 0);
  EXPECT_EQ(Queue().floor_lsn, 3);
  EXPECT_EQ(Bodies("log"), (Texts{Body(3), Body(4), Body(1), Body(2)}));
  EXPECT_EQ(Drain(Join(4, "other")), LsnList{});
  EXPECT_EQ(Must(engine_->DescribeQueue("log", "other")).backlog, 0);
  const Worker worker = Join(4);
  EXPECT_EQ(worker->deliveries.at(0).attempt, 1);
  LsnList lsns = Drain(worker);
  std::ranges::sort(lsns);
  EXPECT_EQ(lsns, (LsnList{3, 4, 5, 6}));
  EXPECT_EQ(Queue().backlog, 0);
}

TEST_P(QueueBacklogTest, ARejectedRecordHoldsUpItsKeyUntilARedrive) {
  Create({.order_by_key = true});
  AppendKeys("aab");
  RejectAll(Join(4));
  EXPECT_EQ(Queue().rejected, 2);
  EXPECT_EQ(Must(engine_->Redrive("log", "q")).redriven, 2);
  const Worker worker = Join(4);
  EXPECT_EQ(Held(worker), (LsnList{1, 3}));
  EXPECT_EQ(Drain(worker), (LsnList{1, 3, 2}));
}

TEST_P(QueueBacklogTest, ARedriveBesideABurialBringsTheRecordBackOnce) {
  Create();
  Fill(1, 1);
  RejectAll(Join(1));
  Must(engine_->UpdateQueue("log", "q", {.dead_letter_log = "dead"}));
  // The burial comes just after the redrive has seen the record as rejected.
  bool buried = false;
  core_->SetPump([&] {
    core_->sequencer().Step();
    if (!std::exchange(buried, true)) Settle();
  });
  EXPECT_EQ(Must(engine_->Redrive("log", "q", 1)).redriven, 1);
  EXPECT_EQ(Queue().dead, 1);
  Settle();
  EXPECT_EQ(Drain(Join(1)), LsnList{1});
  EXPECT_EQ(Must(engine_->Redrive("log", "q")).redriven, 0);
  core_->SetPump([this] { core_->sequencer().Step(); });
}

TEST_P(QueueBacklogTest, ARedrivenRecordWaitsForTheOneOfItsKeyThatIsUnderWay) {
  Create({.order_by_key = true, .dead_letter_log = "dead", .max_attempts = 1});
  AppendKeys("aaa");
  const Worker before = Join(4);
  ASSERT_OK(Say(before, {Take(before).lease, kReject}));
  const engine::Lease lease = Take(before).lease;
  Pass(200);
  Must(engine_->Redrive("log", "q"));
  const Worker after = Connect(1);
  after->Say({}, {lease}, 4);
  Pass(2000);
  EXPECT_TRUE(after->deliveries.empty() && after->answers.empty());
  EXPECT_OK(Say(after, {lease}));
  EXPECT_EQ(Drain(after), (LsnList{1, 3}));
}

TEST_P(QueueBacklogTest, OnlyARedriveHidesARecordAndOnlyFromQueuesThatHadIt) {
  Create({.dead_letter_log = "dead"});
  Must(engine_->CreateQueue("log", "other", {}));
  Fill(1, 1);
  RejectAll(Join(1));
  const Worker other = Join(1, "other");
  Drain(other);
  Must(engine_->Trim("log", 2, 0));
  Must(engine_->Redrive("log", "q"));
  const std::string mark =
      HeaderOf(Must(PackedRecords(*engine_, "log")).at(0), "firmlog.redriven");
  std::string packed;
  Must(PackRecord("another", "", {{{"firmlog.redriven", mark}}}, packed));
  OwnedAppend copy("log", {});
  copy.records = packed;
  copy.SubmitTo(*engine_);
  EXPECT_EQ(Drain(other), LsnList{3});
  Must(engine_->CreateQueue("log", "later", {}));
  EXPECT_EQ(Drain(Join(1, "later")), (LsnList{2, 3}));
}

TEST_P(QueueBacklogTest, ARedriveStopsAtTheLimitOfPendingRecords) {
  Create({.dead_letter_log = "dead", .max_pending = 2});
  Fill(1, 3);
  RejectAll(Join(1));
  const RedriveResult result = Must(engine_->Redrive("log", "q"));
  EXPECT_EQ(result.redriven, 2);
  EXPECT_TRUE(result.queue_is_full);
  EXPECT_EQ(Drain(Join(1)), (LsnList{1, 2}));
  EXPECT_EQ(Must(engine_->Redrive("log", "q")).redriven, 1);
}

TEST_P(QueueBacklogTest, AQueueDrainsOnAFullDiskSoThatItsLogCanBeTrimmed) {
  Create();
  Fill(1, 20);
  Checkpoint();
  medium_.SetFreeBytes(2000);
  Checkpoint();
  ASSERT_TRUE(engine_->GetInfo().disk_full);
  const Worker worker = Join(5);
  EXPECT_TRUE(FailsWith(Say(worker, Result(worker->deliveries.front())),
                        Reason::kDiskFull));
  EXPECT_EQ(Drain(worker).size(), 20);
  EXPECT_EQ(Must(engine_->Trim("log", 21, 0)).first_lsn, 21);
}

FIRMLOG_ON_BOTH_MEDIA(QueueBacklogTest);

}  // namespace

}  // namespace firmlog::test
