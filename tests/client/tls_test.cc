// TLS and tokens.

#include "tests/client/client_fixture.h"

namespace firmlog::test {
namespace {

TEST(ClientTlsTest, BothEndsAreVerifiedAndEveryCallHasTheToken) {
  const TempDir dir;
  const KeyPair server = Certify(dir, "server", nullptr, "DNS:logs.example");
  const KeyPair own = Certify(dir, "client");
  std::ofstream(dir / "access")
      << "token-sha256:"
      << RunProcess({"sha256sum"}, {.input = "s3cret"}).out.substr(0, 64)
      << " admin *\n";
  const TestDaemon daemon(
      {.flags = {"--tls-cert=" + server.cert, "--tls-key=" + server.key,
                 "--tls-client-ca=" + own.cert, "--access=" + dir / "access"}});
  const auto connect = [&](std::optional<TlsOptions> tls,
                           const char* token = "s3cret") {
    return Client::Connect(daemon.address(),
                           {.tls = std::move(tls), .token = token});
  };
  const TlsOptions good{server.cert, own.cert, own.key, "logs.example"};
  const auto client = Must(connect(good));
  Must(client->CreateLog("log"));
  EXPECT_OK(client->Append("log", "secret"));
  EXPECT_EQ(BodiesOf(Take(*client->Read("log"))), Strings{"secret"});

  EXPECT_TRUE(Rejected(connect(good, "other"), Reason::kPermissionDenied));
  EXPECT_TRUE(Rejected(connect(std::nullopt), Reason::kUnavailable));
  const auto changed = [&](std::string TlsOptions::* field, std::string value) {
    TlsOptions tls = good;
    tls.*field = std::move(value);
    return connect(tls);
  };
  EXPECT_TRUE(
      Rejected(changed(&TlsOptions::ca_file, own.cert), Reason::kUnavailable));
  EXPECT_TRUE(Rejected(changed(&TlsOptions::server_name, "other.example"),
                       Reason::kUnavailable));
  EXPECT_TRUE(Rejected(connect(TlsOptions{.ca_file = server.cert,
                                          .server_name = "logs.example"}),
                       Reason::kUnavailable));
  EXPECT_TRUE(FailsWith(changed(&TlsOptions::key_file, ""),
                        Reason::kInvalidArgument, "together"));
  EXPECT_TRUE(FailsWith(changed(&TlsOptions::ca_file, daemon.dir() / "absent"),
                        Reason::kInvalidArgument, "No such file"));
}

}  // namespace
}  // namespace firmlog::test
