// Identities and their rights, on both transports.

#include "server/grpc/access.h"

#include <google/protobuf/descriptor.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/sync_stream.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <map>

#include "tests/security/fixture.h"
#include "tests/server/rpc.h"

namespace firmlog::test {
namespace {

using AccessTest = SecurityTest;

// Sends one message to a method of any kind, and returns the call's status.
absl::Status CallWithBytes(Rpc& rpc, const std::string& path,
                           const std::string& token, const std::string& bytes) {
  using grpc::ByteBuffer;
  using grpc::internal::RpcMethod;
  PatientContext context;
  if (!token.empty()) context.AddMetadata("authorization", "Bearer " + token);
  const std::unique_ptr<grpc::ClientReaderWriter<ByteBuffer, ByteBuffer>> call(
      grpc::internal::ClientReaderWriterFactory<ByteBuffer, ByteBuffer>::Create(
          rpc.channel().get(),
          RpcMethod(path.c_str(), RpcMethod::BIDI_STREAMING), &context));
  const grpc::Slice slice(bytes);
  call->WriteLast(ByteBuffer(&slice, 1), {});
  for (ByteBuffer response; call->Read(&response);) {
  }
  return FromGrpcStatus(call->Finish());
}

std::string Naming(const std::string& log) {
  v1::DescribeLogRequest request;
  request.set_log(log);
  return request.SerializeAsString();
}

TEST_F(AccessTest, EachMethodAdmitsExactlyItsCallers) {
  // Each token is one letter. Capitals have their right to every log.
  const std::map<char, std::string> rules = {
      {'r', "read a.*"},  {'w', "append a.*"},
      {'a', "admin a.*"}, {'o', "admin b.*,a,a.log2"},
      {'R', "read *"},    {'W', "append *"},
      {'A', "admin *"}};
  const std::map<std::string, std::string> admitted = {
      {"GetInfo", "ARWaorw"},       {"ListLogs", "ARWaorw"},
      {"AppendSession", "ARWaorw"}, {"DescribeLog", "ARWarw"},
      {"Append", "AWaw"},           {"Fence", "AWaw"},
      {"GetProducer", "AWaw"},      {"Read", "ARar"},
      {"GetLatest", "ARar"},        {"SetCursor", "ARar"},
      {"GetCursor", "ARar"},        {"ListCursors", "ARar"},
      {"CreateLog", "Aa"},          {"UpdateLog", "Aa"},
      {"DeleteLog", "Aa"},          {"Trim", "Aa"},
      {"DeleteProducer", "Aa"},     {"DeleteCursor", "Aa"},
      {"GetMetrics", "AR"},         {"Backup", "A"},
      {"GetGroup", "ARWaorw"},      {"HandOver", "A"},
      {"RemoveMember", "A"},        {"SetMinInSync", "A"},
      {"CreateQueue", "Aa"},        {"UpdateQueue", "Aa"},
      {"DeleteQueue", "Aa"},        {"Redrive", "Aa"},
      {"DescribeQueue", "ARar"},    {"ListQueues", "ARar"},
      {"ListPending", "ARar"},      {"Work", "Aa"}};
  std::string text;
  for (const auto& [token, rule] : rules)
    text += Token({token}) + " " + rule + "\n";
  Start({AccessFlag(text)}, {"a.log"});
  Rpc rpc(daemon_->address());

  const auto& service = *v1::Log::descriptor()->file()->service(0);
  for (int i = 0; i < service.method_count(); ++i) {
    const std::string name(service.method(i)->name());
    SCOPED_TRACE(name);
    ASSERT_TRUE(admitted.contains(name))
        << "give it a row here and in server/grpc/access.cc";
    const std::string path = "/firmlog.v1.LogService/" + name;
    if (server::AccessOf(path).scope ==
        server::MethodAccess::Scope::kNamedLog) {
      EXPECT_EQ(service.method(i)->input_type()->FindFieldByNumber(1)->name(),
                "log");
    }
    std::string passed;
    const std::string request =
        name != "Work"
            ? Naming("a.log")
            : FromText<v1::WorkRequest>(
                  "worker { log: 'a.log' queue: 'q' id: 'sixteen bytes...' }")
                  .SerializeAsString();
    for (const auto& [token, rule] : rules) {
      if (!Denied(CallWithBytes(rpc, path, {token}, request))) passed += token;
    }
    EXPECT_EQ(passed, admitted.at(name));
    EXPECT_TRUE(Denied(CallWithBytes(rpc, path, "", Naming("a.log")),
                       "no certificate or token"));
    EXPECT_TRUE(Denied(CallWithBytes(rpc, path, "x", Naming("a.log")),
                       "unknown token"));
  }
  EXPECT_OK(CallWithBytes(rpc, "/grpc.health.v1.Health/Check", "", ""));
}

TEST_F(AccessTest, EachDeniedAppendIsCountedOnce) {
  Start({AccessFlag(Token("r") + " read *\n")}, {"log"});
  Rpc rpc(daemon_->address());
  const std::string append = "/firmlog.v1.LogService/Append";
  EXPECT_TRUE(Denied(CallWithBytes(rpc, append, "r", Naming("log"))));
  EXPECT_TRUE(Denied(CallWithBytes(rpc, append, "unknown", Naming("log"))));
  EXPECT_TRUE(Denied(CallWithBytes(rpc, append + "Session", "", "")));
  EXPECT_TRUE(Denied(Client::Connect(daemon_->ring_address())));
  EXPECT_TRUE(Denied(WithToken("not-an-append")));
  const ProcessResult metrics = RunProcess(
      {BinaryPath("firmlog"), "--server", daemon_->address(), "metrics"},
      {.environment = {{"FIRMLOG_TOKEN", "r"}}});
  EXPECT_TRUE(Says(metrics.out, "{reason=\"permission_denied\"} 4\n"));
}

TEST_F(AccessTest, OnlyACallThatChangesNothingIgnoresAnUnknownField) {
  Start({}, {"log"});
  Rpc rpc(daemon_->address());
  const std::string field_99 = "\x98\x06\x01";
  const auto refuses = [&](const std::string& method,
                           const std::string& bytes) {
    return FailsWith(
        CallWithBytes(rpc, "/firmlog.v1.LogService/" + method, "", bytes),
        Reason::kInvalidArgument, "field 99");
  };
  for (const char* method :
       {"CreateLog", "UpdateLog", "DeleteLog", "Append", "Fence", "Trim",
        "DeleteProducer", "SetCursor", "DeleteCursor", "CreateQueue",
        "UpdateQueue", "DeleteQueue", "Redrive"}) {
    EXPECT_TRUE(refuses(method, Naming("log") + field_99)) << method;
  }
  EXPECT_TRUE(refuses("AppendSession", field_99));
  EXPECT_TRUE(refuses("Work", field_99));
  // In the settings, in a record, and in a record's header.
  EXPECT_TRUE(refuses("CreateLog", Naming("new") + "\x12\x03" + field_99));
  EXPECT_TRUE(refuses("Append", Naming("log") + "\x12\x03" + field_99));
  EXPECT_TRUE(refuses("Append", Naming("log") + "\x12\x05\x1a\x03" + field_99));
  for (const std::string method :
       {"DescribeLog", "ListCursors", "ListLogs", "Read"}) {
    EXPECT_OK(CallWithBytes(rpc, "/firmlog.v1.LogService/" + method, "",
                            Naming("log") + field_99));
  }
  const auto logs = Must(rpc.Call(&Stub::ListLogs, "")).logs();
  ASSERT_EQ(logs.size(), 1);
  EXPECT_EQ(logs[0].next_lsn(), 1);
  EXPECT_EQ(logs[0].fence_token(), 0);
}

TEST(MethodAccessTest, AMethodThatIsNotListedIsDeniedEvenToAnAdmin) {
  security::Guard guard;
  guard.SetRules(Must(security::ParseRules("user:0 admin *")));
  security::Caller admin(guard, {{security::UserIdentity(0)}});
  const auto authorize = [&admin](const char* path) {
    return server::AuthorizeCall(server::AccessOf(path), admin);
  };
  EXPECT_OK(authorize("/firmlog.v1.LogService/GetInfo"));
  EXPECT_TRUE(Denied(authorize("/firmlog.v1.LogService/Novel")));
  EXPECT_TRUE(Denied(authorize("/firmlog.v1.NovelService/GetInfo")));
}

TEST_F(AccessTest, TheLogThatIsCheckedIsTheLogThatIsUsed) {
  Start({AccessFlag(Token("t") + " admin mine\n" + Token("root") + " admin *")},
        {"mine", "theirs"});
  const auto root = Must(WithToken("root"));
  const uint64_t id = Must(root->DescribeLog("theirs")).id;
  Rpc rpc(daemon_->address());
  for (const std::string method : {"DeleteLog", "Read", "Append"}) {
    // Of a repeated field, protobuf keeps the last.
    EXPECT_TRUE(Denied(CallWithBytes(rpc, "/firmlog.v1.LogService/" + method,
                                     "t", Naming("mine") + Naming("theirs"))));
  }
  const auto client = Must(WithToken("t"));
  EXPECT_TRUE(FailsWith(client->DeleteLog({"mine", id}), Reason::kLogReplaced));
  EXPECT_TRUE(
      FailsWith(client->Append({"mine", id}, "x"), Reason::kLogReplaced));
  // A denial does not tell whether the log exists.
  EXPECT_TRUE(Denied(client->DescribeLog("absent")));
  EXPECT_EQ(Must(root->DescribeLog("theirs")).next_lsn, 1);
}

TEST_F(AccessTest, ListingShowsOnlyTheCallersLogs) {
  Start({AccessFlag(Token("t") + " read a.*,z\n" + Token("t") + " append c\n" +
                    Token("root") + " admin *")},
        {"a", "a.1", "a.2", "c", "c2", "z", "zz"});
  // More than a page of them lie between two that it may see.
  const auto root = Must(WithToken("root"));
  for (int i = 0; i < 1010; ++i) Must(root->CreateLog("b" + std::to_string(i)));

  const auto client = Must(WithToken("t"));
  const Flags expected = {"a.1", "a.2", "c", "z"};
  for (const uint32_t size : {0, 1, 2, 4}) {
    Flags names;
    LogPage page;
    do {
      page = Must(client->ListLogs("", page.next_page_token, size));
      ASSERT_EQ(page.logs.size(), size == 0 ? 4 : size);
      for (const LogInfo& log : page.logs) names.push_back(log.name);
      ASSERT_EQ(page.next_page_token,
                names.size() < 4 ? expected[names.size()] : "");
    } while (!page.next_page_token.empty());
    EXPECT_EQ(names, expected);
  }
  EXPECT_TRUE(Must(client->ListLogs("b")).logs.empty());
}

TEST_F(AccessTest, EachBatchIsCheckedAndNewRulesReachOpenConnections) {
  const std::string token = Token("t");
  const auto both = [&](const std::string& rule) {
    return std::string("user:") + getpwuid(geteuid())->pw_name + rule + token +
           rule;
  };
  Start({AccessFlag(both(" read *\n") + both(" append a\n"))}, {"a", "b"});
  std::vector<std::unique_ptr<Client>> clients;
  clients.push_back(Must(WithToken("t")));
  clients.push_back(Must(Client::Connect(daemon_->unix_address())));
  clients.push_back(Must(Client::Connect(daemon_->ring_address())));
  uint64_t lsn = 0;
  for (const auto& client : clients) {
    const auto denied = client->Append("b", "x");
    EXPECT_TRUE(Denied(denied, "may not append to the log \"b\""));
    EXPECT_EQ(DetailOf(denied.status()).outcome, Outcome::kNotWritten);
    EXPECT_EQ(Must(client->Append("a", "x")).last_lsn, ++lsn);
  }
  const auto tail = clients[0]->Read("b", {.follow = true});
  ReadBatch batch;
  ASSERT_TRUE(tail->Next(batch));

  ChangeRules(both(" append b\n"));
  lsn = 0;
  for (const auto& client : clients) {
    EXPECT_TRUE(Denied(client->Append("a", "x")));
    EXPECT_EQ(Must(client->Append("b", "x")).last_lsn, ++lsn);
  }
  while (tail->Next(batch)) ASSERT_TRUE(batch.records.empty());
  EXPECT_TRUE(Denied(tail->status(), "may not read"));

  // A bad file changes nothing.
  AccessFlag("nonsense\n");
  ASSERT_TRUE(daemon_->process().WaitForErr(
      "line 1: expected WHO RIGHTS LOGS; keeping"));
  EXPECT_OK(clients[2]->Append("b", "x"));

  ChangeRules("# Nobody.\n");
  for (const auto& client : clients)
    EXPECT_TRUE(Denied(client->Append("b", "x")));
  EXPECT_TRUE(Denied(Client::Connect(daemon_->ring_address()), ThisUser()));
  EXPECT_TRUE(Denied(Client::Connect(daemon_->unix_address()), ThisUser()));
  EXPECT_EQ(daemon_->Stop(), 0);
}

TEST_F(AccessTest, UsersOfOneSocketAreToldApart) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can run as another user";
  Start({AccessFlag("user:54321 append a\nuser:54322 admin b\n"),
         "--socket-group=54320"},
        {"a", "b"});
  // The build directory may be out of those users' reach.
  const std::string program = daemon_->dir() / "firmlog";
  std::filesystem::copy_file(BinaryPath("firmlog"), program);
  ASSERT_EQ(chmod(program.c_str(), 0755), 0);
  ASSERT_EQ(chmod(daemon_->dir().path().c_str(), 0755), 0);
  for (const std::string& address :
       {daemon_->ring_address(), daemon_->unix_address()}) {
    for (const std::string user : {"54321", "54322", "54323", "0"}) {
      for (const std::string log : {"a", "b"}) {
        const ProcessResult result = RunProcess(
            {"setpriv", "--reuid=" + user, "--regid=54320", "--clear-groups",
             program, "--server", address, "append", log, "x"});
        if (user == (log == "a" ? "54321" : "54322")) {
          EXPECT_EQ(result.exit_code, 0) << result.err;
        } else {
          EXPECT_TRUE(Says(result.err, "\"user:" + user + "\" may not"));
        }
      }
    }
  }
  // On TCP, nobody is a user.
  ChangeRules("user:0 admin *");
  EXPECT_TRUE(Denied(WithToken("")));
}

TEST_F(AccessTest, EachOfTheSocketsManyUsersIsRecognised) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can become another user";
  constexpr uid_t kNamed = 54000;
  constexpr uid_t kUnnamed = 55000;
  std::string rules;
  for (uid_t user = kNamed; user <= kNamed + 256; ++user) {
    rules += "user:" + std::to_string(user) + " read *\n";
  }
  Start({AccessFlag(rules), "--socket-group=" + std::to_string(getegid())});
  ASSERT_EQ(chmod(daemon_->dir().path().c_str(), 0755), 0);
  const auto call_as = [this](uid_t user) {
    EXPECT_EQ(seteuid(user), 0);
    absl::Status status =
        Rpc(daemon_->unix_address()).Call(&Stub::GetInfo, "").status();
    EXPECT_EQ(seteuid(0), 0);
    return status;
  };

  for (uid_t user = kUnnamed; user <= kUnnamed + 64; ++user) {
    ASSERT_TRUE(Denied(call_as(user), "user:" + std::to_string(user)));
  }
  for (uid_t user = kNamed; user <= kNamed + 256; ++user) {
    ASSERT_OK(call_as(user)) << user;
  }
}

TEST_F(AccessTest, ABadFileIsNamedByLineAndNeverQuoted) {
  const std::map<std::string, std::string> problems = {
      {"hunter2", "expected WHO RIGHTS LOGS"},
      {"hunter2 read *", "WHO must be"},
      {"cert: read *", "WHO must be"},
      {"token-sha256:hunter2 read *", "token-sha256: takes"},
      {Token("") + " read *", "that is the hash of an empty token"},
      {Token("t") + ":hunter2! read *", "a token's name must"},
      {"user:hunter2 read *", "there is no such user"},
      {"user:0 hunter2 *", "RIGHTS must be"},
      {"user:0 read a*hunter2", "LOGS must be"},
      {"user:0 read a,", "LOGS must be"}};
  for (const auto& [line, problem] : problems) {
    const std::string said = RefusedStart({AccessFlag(
        "\xEF\xBB\xBF# Rules\r\n\r\n\tuser:0  read\t* \r\n" + line)});
    EXPECT_TRUE(Says(said, "line 4: " + problem));
    EXPECT_FALSE(Says(said, "hunter2"));
  }
  EXPECT_TRUE(Says(RefusedStart({"--access=" + dir_ / "absent"}), "No such"));
  EXPECT_TRUE(Says(RefusedStart({AccessFlag(std::string(kMiB + 1, '#'))}),
                   "limit of 1MiB"));
}

}  // namespace
}  // namespace firmlog::test
