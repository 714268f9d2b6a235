// What only a client generated from the proto file can send.

#include <grpcpp/client_context.h>
#include <grpcpp/create_channel.h>

#include "firmlog/units.h"
#include "firmlog/v1/firmlog.grpc.pb.h"
#include "tests/client/client_fixture.h"

namespace firmlog::test {
namespace {

TEST(StockClientTest, ARecordDatedFarAheadExpiresByTheDaemonsTime) {
  const int64_t far_ahead = Must(ParseTime("2099-01-01", 0));
  const TestDaemon daemon;
  const auto client = Must(Client::Connect(daemon.address()));
  ASSERT_OK(client->CreateLog("log", {.max_age_seconds = 1}));

  v1::AppendRequest request;
  request.set_log("log");
  request.add_records()->set_time_unix_nanos(far_ahead);
  v1::AppendResponse response;
  grpc::ClientContext context;
  const auto stub = v1::LogService::NewStub(grpc::CreateChannel(
      daemon.unix_address(), grpc::InsecureChannelCredentials()));
  const grpc::Status status = stub->Append(&context, request, &response);
  ASSERT_TRUE(status.ok()) << status.error_message();
  EXPECT_LT(response.time_unix_nanos(), far_ahead);

  EXPECT_TRUE(Eventually(
      [&] { return Must(client->DescribeLog("log")).first_lsn == 2; }));
  EXPECT_LT(Must(client->Append("log", "later")).time_unix_nanos, far_ahead);
}

}  // namespace
}  // namespace firmlog::test
