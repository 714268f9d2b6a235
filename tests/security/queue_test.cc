// Who may do what with a queue.

#include "tests/security/fixture.h"
#include "tests/server/work_stream.h"

namespace firmlog::test {
namespace {

class QueueRightsTest : public SecurityTest {
 protected:
  static std::string Rules(const std::string& worker) {
    return Token("root") + " admin *\n" + Token("owner") + " admin log\n" +
           Token("reader") + " read *\n" + Token("worker") + " " + worker +
           "\n" + Token("worker") + " append out\n";
  }

  void SetUp() override {
    Start({AccessFlag(Rules("hold log"))}, {"log", "out", "secret"});
    root_ = Must(WithToken("root"));
    ASSERT_OK(root_->Append("log", "job"));
    rpc_.emplace(daemon_->address());
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> As(const std::string& token,
                              Rpc::Method<Request, Response> method,
                              const std::string& text) {
    PatientContext context;
    context.AddMetadata("authorization", "Bearer " + token);
    Response response;
    FIRMLOG_RETURN_IF_ERROR(FromGrpcStatus(
        (rpc_->stub().*method)(&context, FromText<Request>(text), &response)));
    return response;
  }

  std::unique_ptr<Client> root_;
  std::optional<Rpc> rpc_;
};

TEST_F(QueueRightsTest, AWorkerNeedsHoldAndTheRightsOfItsOutputsAsTheyAreNow) {
  ASSERT_OK(As("owner", &Stub::CreateQueue, "log: 'log' queue: 'q'"));
  EXPECT_TRUE(
      Denied(WorkStream(*rpc_, "capacity: 1", "reader").Finish(), "hold"));
  WorkStream worker(*rpc_, "capacity: 1", "worker");
  const v1::Delivery delivery = Must(worker.Take());
  EXPECT_TRUE(Denied(worker.Settle(
      delivery, "commit { appends { log: 'secret' records {} } }")));
  EXPECT_OK(
      worker.Settle(delivery, "commit { appends { log: 'out' records {} } }"));

  ChangeRules(Rules("read log"));
  ASSERT_OK(root_->Append("log", "no longer its to see"));
  EXPECT_TRUE(Denied(worker.Take()));
}

TEST_F(QueueRightsTest, ADeadLetterLogIsNoWayIntoOrOutOfAnotherLog) {
  const std::string queue = "log: 'log' queue: 'q' ";
  const std::string settings = "settings { dead_letter_log: 'secret' }";
  EXPECT_TRUE(Denied(As("owner", &Stub::CreateQueue, queue + settings)));
  ASSERT_OK(As("owner", &Stub::CreateQueue, queue));
  EXPECT_TRUE(Denied(As("owner", &Stub::UpdateQueue, queue + settings)));
  ASSERT_OK(As("root", &Stub::UpdateQueue, queue + settings));
  EXPECT_TRUE(Denied(As("owner", &Stub::Redrive, queue), "secret"));

  ASSERT_OK(As("root", &Stub::CreateQueue, "log: 'secret' queue: 'q'"));
  EXPECT_EQ(Must(As("owner", &Stub::ListQueues, "")).queues_size(), 1);
  EXPECT_EQ(Must(As("reader", &Stub::ListQueues, "")).queues_size(), 2);
}

}  // namespace

}  // namespace firmlog::test
