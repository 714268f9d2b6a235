// Queues over gRPC: their calls, their bounds, and workers that misbehave.

#include <list>

#include "absl/strings/str_cat.h"
#include "firmlog/limits.h"
#include "tests/server/work_stream.h"
#include "tests/support/eventually.h"

namespace firmlog::test {
namespace {

class QueueCallsTest : public DaemonTest {
 protected:
  absl::StatusOr<v1::Queue> Create(const std::string& settings = "",
                                   const std::string& name = "q") {
    FIRMLOG_ASSIGN_OR_RETURN(
        const auto response,
        rpc_.Call(&Stub::CreateQueue, "log: 'log' queue: '" + name +
                                          "' settings {" + settings + "}"));
    return response.queue();
  }
  v1::Queue Describe() {
    return Must(rpc_.Call(&Stub::DescribeQueue, "log: 'log' queue: 'q'"))
        .queue();
  }
};

TEST_F(QueueCallsTest, BadSettingsAreNamedAndMakeNoQueue) {
  rpc_.Create("dead");
  rpc_.Create("fenced");
  ASSERT_OK(rpc_.Call(&Stub::Fence, "log: 'fenced'"));
  for (const auto& [settings, problem] :
       {std::pair{"lease_millis: 99", "the lease must be from 100ms"},
        {"lease_millis: 18446744073709551615", "the lease must be"},
        {"max_lease_millis: 1000", "not be shorter than the lease"},
        {"backoff_millis: 86400001", "the back-off must be"},
        {"backoff_millis: 9 max_backoff_millis: 8",
         "not be shorter than the back-off"},
        {"max_pending: 0", "most pending records"},
        {"max_attempts: 3", "needs a dead-letter log"},
        {"max_attempts: 0 dead_letter_log: 'dead'", "at least one attempt"},
        {"dead_letter_log: 'log'", "another log"},
        {"dead_letter_log: 'fenced'", "is fenced"}}) {
    EXPECT_TRUE(FailsWith(Create(settings), Reason::kInvalidArgument, problem));
  }
  EXPECT_TRUE(FailsWith(Create("dead_letter_log: 'absent'"),
                        Reason::kLogNotFound, "absent"));
  EXPECT_TRUE(
      FailsWith(Create("", "a b"), Reason::kInvalidArgument, "queue name"));
  EXPECT_TRUE(Refused(
      rpc_.Call(&Stub::CreateQueue, "log: 'log' queue: 'q' from_lsn: 2"),
      Reason::kOutOfRange, 1));
  EXPECT_EQ(Must(rpc_.Call(&Stub::ListQueues, "")).queues_size(), 0);

  const v1::Queue queue =
      Must(Create("dead_letter_log: 'dead' backoff_millis: 600000"));
  EXPECT_EQ(queue.settings().max_attempts(), 10);
  EXPECT_EQ(queue.settings().max_backoff_millis(), 600'000);
  EXPECT_TRUE(Refused(Create(), Reason::kQueueExists, queue.id()));
  EXPECT_TRUE(FailsWith(
      rpc_.Call(&Stub::UpdateQueue,
                "log: 'log' queue: 'q' settings { order_by_key: true }"),
      Reason::kInvalidArgument, "fixed"));
}

TEST_F(QueueCallsTest, ALogHasALimitOfQueues) {
  for (size_t i = 0; i < kMaxQueuesPerLog; ++i)
    ASSERT_OK(Create("", absl::StrCat("q", i)));
  EXPECT_TRUE(Refused(Create(), Reason::kLimitReached, kMaxQueuesPerLog));
}

TEST_F(QueueCallsTest, ARecordAtEveryLimitStillDiesWholeAndComesBack) {
  rpc_.Create("dead");
  ASSERT_OK(Create("dead_letter_log: 'dead'"));
  v1::AppendRequest batch =
      BatchOf("log", {std::string(kMaxRecordBytes - kMaxHeaders * 9, 'x')});
  for (size_t i = 0; i < kMaxHeaders; ++i)
    batch.mutable_records(0)->add_headers()->set_name("h");
  ASSERT_OK(rpc_.Call(&Stub::Append, batch));
  {
    WorkStream worker(rpc_, "capacity: 1 worker { until_empty: true }");
    ASSERT_OK(worker.Settle(
        Must(worker.Take()),
        "verdict: VERDICT_REJECT error: '" + std::string(999, 'e') + "'"));
    ASSERT_OK(worker.Finish());
  }
  daemon_.Restart();
  Rpc rpc(daemon_.address());
  ReadStream letters(rpc, "log: 'dead'");
  ASSERT_OK(letters.Next());
  const v1::Record letter = Must(letters.Next()).records().at(0);
  EXPECT_EQ(letter.body(), batch.records(0).body());
  ASSERT_EQ(letter.headers_size(), kMaxHeaders + 5);
  EXPECT_EQ(letter.headers().rbegin()->value(),
            std::string(kMaxQueueErrorBytes, 'e'));

  ASSERT_EQ(Must(rpc.Call(&Stub::Trim, "log: 'log' before_lsn: 2")).first_lsn(),
            2);
  ASSERT_EQ(Must(rpc.Call(&Stub::Redrive, "log: 'log' queue: 'q'")).redriven(),
            1);
  EXPECT_EQ(Must(WorkStream(rpc, "capacity: 1").Take()).record().body(),
            letter.body());
}

TEST_F(QueueCallsTest, ABadSettlementFailsAloneAndABadMessageEndsItsCall) {
  ASSERT_OK(Create());
  ASSERT_OK(rpc_.Append("log", {"a"}));
  WorkStream worker(rpc_, "capacity: 1 worker { name: 'a\\033[2J' }");
  const v1::Delivery delivery = Must(worker.Take());
  EXPECT_EQ(Must(rpc_.Call(&Stub::ListPending, "log: 'log' queue: 'q'"))
                .records()
                .at(0)
                .worker(),
            "a?[2J");
  for (const char* bad : {"verdict: 9", "delay_millis: 5",
                          "verdict: VERDICT_RETRY delay_millis: 86400001",
                          "commit { appends { log: 'log' } }"}) {
    EXPECT_TRUE(Refused(worker.Settle(delivery, bad), Reason::kInvalidArgument))
        << bad;
  }
  EXPECT_OK(
      worker.Settle(delivery, "commit { cursors { log: 'log' cursor: 'c' } }"));
  worker.Send(FromText<v1::WorkRequest>("capacity: 1001"));
  EXPECT_TRUE(Refused(worker.Finish(), Reason::kTooLarge));
  EXPECT_TRUE(FailsWith(WorkStream(rpc_, "worker { id: 'short' }").Finish(),
                        Reason::kInvalidArgument, "16"));
  EXPECT_TRUE(Refused(WorkStream(rpc_, "worker { queue: 'absent' }").Finish(),
                      Reason::kQueueNotFound));
  EXPECT_TRUE(Refused(WorkStream(rpc_, "worker { queue_id: 1 }").Finish(),
                      Reason::kQueueNotFound));
}

TEST_F(QueueCallsTest, WorkersEndWithTheirQueueTheirLogAndTheDaemon) {
  ASSERT_OK(rpc_.Append("log", {"a"}));
  const auto end_after = [this](const auto& action) {
    Must(Create());
    WorkStream worker(rpc_, "capacity: 1");
    Must(worker.Take());
    action();
    return worker.Finish();
  };
  EXPECT_TRUE(
      Refused(end_after([this] {
                Must(rpc_.Call(&Stub::DeleteQueue, "log: 'log' queue: 'q'"));
              }),
              Reason::kQueueNotFound));
  EXPECT_TRUE(Refused(
      end_after([this] { Must(rpc_.Call(&Stub::DeleteLog, "log: 'log'")); }),
      Reason::kLogNotFound));
  rpc_.Create("log");
  ASSERT_OK(rpc_.Append("log", {"a"}));
  EXPECT_TRUE(Refused(end_after([this] { EXPECT_EQ(daemon_.Stop(), 0); }),
                      Reason::kUnavailable));
}

TEST_F(QueueCallsTest, WorkersThatNeverReadHoldBoundedMemoryAndStopNobody) {
  constexpr int kRecords = 200;
  ASSERT_OK(Create());
  Rpc narrow(daemon_.address(), /*widen_windows=*/false);
  std::list<WorkStream> stalled;
  for (int i = 0; i < 90; ++i) stalled.emplace_back(narrow, "capacity: 1000");
  ASSERT_TRUE(Eventually([this] { return Describe().workers() == 90; }));
  for (int i = 0; i < kRecords; ++i)
    ASSERT_OK(rpc_.Append("log", {std::string(kMiB, 'x')}));
  EXPECT_LT(Describe().leased(), 100);
  WorkStream worker(rpc_, "capacity: 10");
  for (int i = 0; i < 20; ++i) ASSERT_OK(worker.Settle(Must(worker.Take())));
}

}  // namespace

}  // namespace firmlog::test
