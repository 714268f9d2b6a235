// A stock tool, with nothing but reflection to go on.

#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "tests/support/daemon.h"

namespace firmlog::test {
namespace {

ProcessResult Grpcurl(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), {"grpcurl", "-plaintext"});
  return RunProcess(std::move(arguments),
                    {.environment = {{"NO_PROXY", "*"}, {"no_proxy", "*"}}});
}

testing::AssertionResult Prints(const ProcessResult& result,
                                const std::string& text) {
  if (result.exit_code == 0 && result.out.find(text) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << result.out << result.err;
}

// Some versions of grpcurl print a field's own name, and some its JSON name.
testing::AssertionResult StoredAt(const ProcessResult& result,
                                  const std::string& lsn) {
  if (Prints(result, R"("first_lsn": ")" + lsn + '"')) {
    return testing::AssertionSuccess();
  }
  return Prints(result, R"("firstLsn": ")" + lsn + '"');
}

TEST(GrpcurlTest, ListsAppendsAndReads) {
  const TestDaemon daemon;
  const auto call = [&](const std::string& method, const std::string& json) {
    return Grpcurl(
        {"-d", json, daemon.address(), "firmlog.v1.LogService/" + method});
  };
  const ProcessResult services = Grpcurl({daemon.address(), "list"});
  ASSERT_TRUE(Prints(services, "firmlog.v1.LogService\n"));
  EXPECT_TRUE(Prints(services, "grpc.health.v1.Health\n"));
  EXPECT_TRUE(
      Prints(Grpcurl({daemon.unix_address(), "list", "firmlog.v1.LogService"}),
             "firmlog.v1.LogService.AppendSession\n"));
  EXPECT_TRUE(Prints(Grpcurl({daemon.address(), "grpc.health.v1.Health/Check"}),
                     R"("status": "SERVING")"));

  EXPECT_TRUE(Prints(call("CreateLog", R"({"log": "a"})"), R"("name": "a")"));
  const std::string batch = R"({"log": "a", "records": [{"body": "aGk="}]})";
  EXPECT_TRUE(StoredAt(call("Append", batch), "1"));
  EXPECT_TRUE(
      StoredAt(call("AppendSession", R"({"batches": [)" + batch + "]}"), "2"));
  EXPECT_TRUE(Prints(call("Read", R"({"log": "a"})"), R"("body": "aGk=")"));

  const ProcessResult failure = call("Read", R"({"log": "b"})");
  EXPECT_NE(failure.err.find("REASON_LOG_NOT_FOUND"), std::string::npos)
      << failure.err;
}

}  // namespace
}  // namespace firmlog::test
