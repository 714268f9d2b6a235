// Leases, attempts and dead letters, on the simulated medium.

#include "server/engine/queue/survey.h"
#include "tests/engine/queue_fixture.h"

namespace firmlog::test {
namespace {

using enum firmlog::Verdict;

class QueueLeasesTest : public WithQueue<StoreTest> {
 protected:
  static QueueSettings Brief(uint32_t max_attempts) {
    return {.lease_millis = 1000,
            .backoff_millis = 0,
            .dead_letter_log = "dead",
            .max_attempts = max_attempts};
  }

  // Workers finish all but `deadly`, which kills them. Returns its deliveries.
  int WorkUntilEmpty(uint64_t deadly) {
    int deaths = 0;
    Worker worker = Join(8);
    for (; Queue().backlog != 0 && deaths < 20; Pass(100)) {
      if (std::ranges::count(Held(worker), deadly) != 0) {
        ++deaths;
        Kill(worker);
        worker = Join(8);
      } else if (!worker->deliveries.empty()) {
        EXPECT_OK(Say(worker, Result(Take(worker))));
      }
    }
    Kill(worker);
    return deaths;
  }
};

TEST_P(QueueLeasesTest, AFirstDeliveryWritesNothingAndASettlementOneEntry) {
  Create();
  Fill(1, 3);
  const Worker worker = Join(0);
  const uint64_t before = core_->journal().last_sequence();
  worker->Say({}, {}, 2);
  Settle();
  EXPECT_EQ(Held(worker), (LsnList{1, 2}));
  EXPECT_EQ(core_->journal().last_sequence(), before);
  EXPECT_OK(Say(worker, Result(Take(worker))));
  EXPECT_EQ(core_->journal().last_sequence(), before + 1);
  EXPECT_EQ(Held(worker), (LsnList{2, 3}));
}

TEST_P(QueueLeasesTest, AWorkerIsRefusedOnlyOnceItsRecordIsLeasedAgain) {
  Create({.lease_millis = 1000});
  Fill(1, 2);
  const Worker slow = Join(2);
  const Delivered first = Take(slow);
  const Delivered second = Take(slow);
  Pass(3000);
  EXPECT_TRUE(slow->deliveries.empty()) << "a stalled worker gets nothing";
  const Worker other = Join(1);
  const Delivered again = Take(other);
  EXPECT_EQ(again.attempt, 2);
  const bool took_first = again.lease.lsn == 1;
  EXPECT_TRUE(FailsWith(Say(slow, Result(took_first ? first : second)),
                        Reason::kLeaseLost));
  slow->deliveries.clear();
  EXPECT_OK(Say(other, Result(again)));
  EXPECT_TRUE(FailsWith(Say(other, Result(again)), Reason::kLeaseLost));
  EXPECT_EQ(Bodies("out").size(), 1);
}

TEST_P(QueueLeasesTest, ALateSettlementCountsIfNobodyHasTakenTheRecord) {
  Create({.lease_millis = 1000, .backoff_millis = 60'000});
  Fill(1, 1);
  const Worker worker = Join(1);
  Pass(2000);
  EXPECT_EQ(Queue().retrying, 1);
  EXPECT_OK(Say(worker, Result(Take(worker))));
  EXPECT_EQ(Queue().backlog, 0);
}

TEST_P(QueueLeasesTest, ALeaseIsExtendedUpToTheLimit) {
  Create({.lease_millis = 1000, .max_lease_millis = 5000});
  Fill(1, 1);
  const Worker worker = Join(1);
  const engine::Lease lease = Take(worker).lease;
  for (int i = 0; i < 12; ++i) {
    EXPECT_TRUE(worker->answers.empty()) << i;
    worker->Say({}, {lease});
    Settle();
    Pass(500);
  }
  EXPECT_TRUE(FailsWith(worker->answers.at(lease.token), Reason::kLeaseLost,
                        "as long as"));
  EXPECT_EQ(Queue().retries, 1);
  // Its worker lives, so it is no suspect, and has no worker to itself.
  Kill(worker);
  Pass(1300);
  Fill(2, 2);
  EXPECT_EQ(Held(Join(2)).size(), 2);
}

TEST_P(QueueLeasesTest, RefusedOutputsLeaveTheRecordWithItsWorker) {
  Create();
  Fill(1, 1);
  const Worker worker = Join(1);
  const Delivered delivery = Take(worker);
  EXPECT_TRUE(
      FailsWith(Say(worker, {.lease = delivery.lease, .output_log = "absent"}),
                Reason::kLogNotFound));
  EXPECT_EQ(Queue().leased, 1);
  EXPECT_OK(Say(worker, Result(delivery)));
}

TEST_P(QueueLeasesTest, BackOffsDoubleAndOutlastARestart) {
  Create({.backoff_millis = 1000, .max_backoff_millis = 3000});
  Fill(1, 1);
  Worker worker = Join(1);
  uint32_t attempt = 0;
  for (const int64_t wait : {1000, 2000, 3000, 3000}) {
    const Delivered delivery = Take(worker);
    EXPECT_EQ(delivery.attempt, ++attempt);
    ASSERT_OK(Say(worker, {delivery.lease, kRetry, "no"}));
    Restart();
    worker = Join(1);
    Pass(wait - 1);
    EXPECT_TRUE(worker->deliveries.empty());
    Pass(wait / 4 + 1);
  }
  ASSERT_OK(Say(worker, {Take(worker).lease, kRelease}));
  EXPECT_EQ(worker->deliveries.front().attempt, 5);
  ASSERT_OK(Say(worker, {Take(worker).lease, kRetry, "later", 10'000}));
  const PendingRecord pending =
      Must(engine_->ListPending("log", "q")).records.at(0);
  EXPECT_EQ(pending.error, "later");
  EXPECT_EQ(pending.due_in_nanos, 10 * kNanosInSecond);
}

TEST_P(QueueLeasesTest, LeasesOutlastARestartWhetherOrNotTheyWereNoted) {
  Create({.lease_millis = 1000});
  Fill(1, 1);
  const Worker before = Join(2);
  Pass(200);
  Fill(2, 2);
  Settle();
  Restart();
  const Worker after = Connect(7);
  after->Say({Result(Take(before)), Result(Take(before))}, {}, 2);
  Settle();
  EXPECT_EQ(Bodies("out"), (Texts{"1", "2"}));
  EXPECT_TRUE(after->deliveries.empty());
}

TEST_P(QueueLeasesTest, WhatAWorkerNeverGotIsReleasedWhenItComesBackOrStops) {
  Create();
  Fill(1, 2);
  const Worker first = Connect(1);
  first->Say({}, {}, 2);
  Settle();
  const Worker second = Connect(1);
  second->Say({}, {Take(first).lease}, 2);
  Settle();
  EXPECT_TRUE(FailsWith(*first->ended, Reason::kAborted));
  EXPECT_EQ(Held(second), LsnList{2});
  second->Stop();
  Settle();
  EXPECT_OK(second->ended.value());
  const Worker third = Join(2);
  EXPECT_EQ(Take(third).attempt, 1);
  EXPECT_EQ(Take(third).attempt, 1);
}

TEST_P(QueueLeasesTest, ARecordThatKillsItsWorkersDiesAlone) {
  Create(Brief(1));
  for (const uint32_t max_attempts : {1, 2, 3}) {
    Must(engine_->UpdateQueue("log", "q", {.max_attempts = max_attempts}));
    const int first = static_cast<int>(Describe().next_lsn);
    Fill(first, first + 5);
    // Where it had company, that attempt cannot be its last.
    const int attempts = std::max<int>(max_attempts, 2);
    EXPECT_EQ(WorkUntilEmpty(first + 2), attempts);
    const Texts letters = Must(PackedRecords(*engine_, "dead"));
    ASSERT_EQ(letters.size(), max_attempts);
    EXPECT_EQ(BodyOf(letters.back()), Body(first + 2));
    EXPECT_EQ(HeaderOf(letters.back(), "firmlog.log"), "log");
    EXPECT_EQ(HeaderOf(letters.back(), "firmlog.queue"), "q");
    EXPECT_EQ(HeaderOf(letters.back(), "firmlog.lsn"), absl::StrCat(first + 2));
    EXPECT_EQ(HeaderOf(letters.back(), "firmlog.attempts"),
              absl::StrCat(attempts));
    EXPECT_TRUE(HeaderOf(letters.back(), "firmlog.error")
                    .starts_with("its lease ran out"));
    EXPECT_EQ(Bodies("out").size(), 5 * max_attempts);
  }
}

TEST_P(QueueLeasesTest, ANeighbourKeepsAllItsAttempts) {
  Create(Brief(2));
  Fill(1, 2);
  Kill(Join(2));
  Pass(1100);
  const Worker worker = Join(2);
  int failures = 0;
  for (; !worker->deliveries.empty(); ++failures)
    ASSERT_OK(Say(worker, {Take(worker).lease, kRetry}));
  EXPECT_EQ(failures, 4);
  EXPECT_EQ(Queue().dead, 2);
}

TEST_P(QueueLeasesTest, ARecordThatKillsTheDaemonTooIsCounted) {
  Create(Brief(3));
  Fill(1, 3);
  int deaths = 0;
  for (Worker worker = Join(4); Queue().backlog != 0 && deaths < 20;) {
    if (std::ranges::count(Held(worker), 2) != 0) {
      ++deaths;
      Restart();
      worker = Join(4);
    } else {
      worker->deliveries.empty()
          ? Pass(100)
          : Say(worker, {Take(worker).lease}).IgnoreError();
    }
  }
  EXPECT_EQ(deaths, 4) << "only the first delivery leaves no trace";
  EXPECT_EQ(Bodies("dead"), Texts{Body(2)});
}

TEST_P(QueueLeasesTest, ASuspectThatIsOnlyStuckSoonLetsOtherWorkPast) {
  Create({.lease_millis = 5000, .backoff_millis = 0});
  Fill(1, 1);
  Kill(Join(4));
  Pass(5100);
  Fill(2, 3);
  const Worker worker = Join(4);
  EXPECT_EQ(Held(worker), LsnList{1});
  Pass(1100);
  EXPECT_EQ(Held(worker), (LsnList{1, 2, 3}));
}

TEST_P(QueueLeasesTest, ALastLeaseRunsOutWithNoWorkerAndAfterARestart) {
  Create(Brief(1));
  Fill(1, 1);
  const Worker worker = Join(1);
  Pass(200);
  Restart();
  engine::SurveyQueues(core_->archive(), *core_, tuning_, core_->queues());
  Pass(1500);
  EXPECT_EQ(Bodies("dead"), Texts{Body(1)});
}

TEST_P(QueueLeasesTest, WithNoDeadLetterLogThatTakesItARecordIsKept) {
  Create();
  Fill(1, 2);
  const Worker worker = Join(1);
  ASSERT_OK(Say(worker, {Take(worker).lease, kReject, "bad"}));
  EXPECT_EQ(Drain(worker), LsnList{2});
  EXPECT_EQ(Queue().rejected, 1);
  EXPECT_EQ(Must(engine_->Trim("log", 3, 0)).held_by, "queue q");

  Must(engine_
           ->UpdateLog("dead", {.max_bytes = 1, .when_full = WhenFull::kRefuse})
           .Wait());
  Must(engine_->UpdateQueue("log", "q", {.dead_letter_log = "dead"}));
  Pass(3000);
  EXPECT_TRUE(Queue().problem.starts_with("its dead letters are refused"));
  Must(engine_->UpdateLog("dead", {.max_bytes = 0}).Wait());
  Pass(1100);
  EXPECT_EQ(Bodies("dead"), Texts{Body(1)});
  EXPECT_EQ(Queue().problem, "");
  EXPECT_EQ(Must(engine_->Trim("log", 3, 0)).first_lsn, 3);
}

FIRMLOG_ON_BOTH_MEDIA(QueueLeasesTest);

}  // namespace

}  // namespace firmlog::test
