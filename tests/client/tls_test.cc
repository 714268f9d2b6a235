// TLS and tokens, against a proxy in front of the real daemon.

#include <grpcpp/grpcpp.h>

#include <fstream>
#include <sstream>

#include "firmlog/v1/firmlog.grpc.pb.h"
#include "proto/convert.h"
#include "tests/client/client_fixture.h"

namespace firmlog::test {
namespace {

constexpr char kProxyToken[] = "s3cret";
constexpr char kProxyName[] = "logs.example";

// A self-signed certificate, which is thus its own authority.
struct Identity {
  Identity(const TempDir& dir, const std::string& name)
      : cert_file(dir / (name + ".crt")), key_file(dir / (name + ".key")) {
    const ProcessResult made =
        RunProcess({"openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:prime256v1", "-nodes", "-subj",
                    "/CN=" + name, "-addext", "subjectAltName=DNS:" + name,
                    "-out", cert_file, "-keyout", key_file});
    if (made.exit_code != 0) throw std::runtime_error(made.err);
  }

  std::string cert_file;
  std::string key_file;
};

std::string PemText(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// Wants `client`'s certificate, and the token on every call.
class TlsProxy final : public v1::LogService::Service {
 public:
  TlsProxy(const std::string& daemon, const Identity& own,
           const Identity& client) {
    InitGrpcProcess();
    daemon_ = v1::LogService::NewStub(
        grpc::CreateChannel(daemon, grpc::InsecureChannelCredentials()));
    grpc::SslServerCredentialsOptions tls(
        GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
    tls.pem_root_certs = PemText(client.cert_file);
    tls.pem_key_cert_pairs = {{PemText(own.key_file), PemText(own.cert_file)}};
    server_ = grpc::ServerBuilder()
                  .AddListeningPort("127.0.0.1:0",
                                    grpc::SslServerCredentials(tls), &port_)
                  .RegisterService(this)
                  .BuildAndStart();
  }

  std::string address() const { return "127.0.0.1:" + std::to_string(port_); }

  grpc::Status GetInfo(grpc::ServerContext* call,
                       const v1::GetInfoRequest* request,
                       v1::GetInfoResponse* response) override {
    return Forward(*call, &Stub::GetInfo, *request, response);
  }

  grpc::Status DescribeLog(grpc::ServerContext* call,
                           const v1::DescribeLogRequest* request,
                           v1::DescribeLogResponse* response) override {
    return Forward(*call, &Stub::DescribeLog, *request, response);
  }

  grpc::Status AppendSession(
      grpc::ServerContext* call,
      grpc::ServerReaderWriter<v1::AppendSessionResponse,
                               v1::AppendSessionRequest>* stream) override {
    for (v1::AppendSessionRequest request; stream->Read(&request);) {
      v1::AppendSessionResponse response;
      for (const v1::AppendRequest& batch : request.batches()) {
        grpc::Status status = Forward(*call, &Stub::Append, batch,
                                      response.add_results()->mutable_stored());
        if (!status.ok()) return status;
      }
      stream->Write(response);
    }
    return grpc::Status::OK;
  }

 private:
  using Stub = v1::LogService::Stub;

  template <typename Method, typename Request, typename Response>
  grpc::Status Forward(const grpc::ServerContext& call, Method method,
                       const Request& request, Response* response) {
    const auto given = call.client_metadata().find("authorization");
    if (given == call.client_metadata().end() ||
        given->second != std::string("Bearer ") + kProxyToken) {
      return {grpc::StatusCode::UNAUTHENTICATED, "wrong token"};
    }
    grpc::ClientContext context;
    return ((*daemon_).*method)(&context, request, response);
  }

  std::unique_ptr<Stub> daemon_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

TEST(ClientTlsTest, BothEndsAreVerifiedAndEveryCallHasTheToken) {
  const TestDaemon daemon;
  const auto direct = Must(Client::Connect(daemon.address()));
  Must(direct->CreateLog("log"));
  const Identity server(daemon.dir(), kProxyName);
  const Identity own(daemon.dir(), "client");
  const TlsProxy proxy(daemon.unix_address(), server, own);
  const auto connect = [&](std::optional<TlsOptions> tls,
                           const char* token = kProxyToken) {
    return Client::Connect(proxy.address(),
                           {.tls = std::move(tls), .token = token});
  };
  const TlsOptions good{server.cert_file, own.cert_file, own.key_file,
                        kProxyName};
  EXPECT_OK(Must(connect(good))->Append("log", "secret"));
  EXPECT_EQ(BodiesOf(Take(*direct->Read("log"))), Strings{"secret"});

  EXPECT_TRUE(Refused(connect(good, "other"), Reason::kPermissionDenied));
  EXPECT_TRUE(Refused(connect(std::nullopt), Reason::kUnavailable));
  const auto changed = [&](std::string TlsOptions::* field, std::string value) {
    TlsOptions tls = good;
    tls.*field = std::move(value);
    return connect(tls);
  };
  EXPECT_TRUE(Refused(changed(&TlsOptions::ca_file, own.cert_file),
                      Reason::kUnavailable));
  EXPECT_TRUE(Refused(changed(&TlsOptions::server_name, "other.example"),
                      Reason::kUnavailable));
  EXPECT_TRUE(Refused(connect(TlsOptions{.ca_file = server.cert_file,
                                         .server_name = kProxyName}),
                      Reason::kUnavailable));
  EXPECT_TRUE(FailsWith(changed(&TlsOptions::key_file, ""),
                        Reason::kInvalidArgument, "together"));
  EXPECT_TRUE(FailsWith(changed(&TlsOptions::ca_file, daemon.dir() / "absent"),
                        Reason::kInvalidArgument, "No such file"));
}

}  // namespace
}  // namespace firmlog::test
