// TLS, client certificates and their reloading, and keeping secrets.

#include "absl/strings/str_split.h"
#include "tests/security/fixture.h"
#include "tests/support/eventually.h"

namespace firmlog::test {
namespace {

class TlsTest : public SecurityTest {
 protected:
  Flags TlsFlags(const Flags& more = {}) const {
    return Joined({"--tls-cert=" + server_.cert, "--tls-key=" + server_.key},
                  more);
  }

  absl::StatusOr<std::unique_ptr<Client>> Trusting(
      const KeyPair& authority, const KeyPair& own = {},
      const std::string& token = "") {
    return Client::Connect(
        daemon_->address(),
        {.tls = TlsOptions{authority.cert, own.cert, own.key}, .token = token});
  }

  const KeyPair authority_ = Certify(dir_, "authority");
  const KeyPair server_ = Certify(dir_, "server", &authority_);
  const std::string mutual_ = "--tls-client-ca=" + authority_.cert;
};

TEST_F(TlsTest, TcpNeedsTlsAndTheSocketDoesNot) {
  Start(TlsFlags(), {"log"});
  EXPECT_OK(Must(Trusting(authority_))->Append("log", "x"));
  EXPECT_TRUE(
      FailsWith(Client::Connect(daemon_->address()), Reason::kUnavailable));
  EXPECT_OK(Must(Client::Connect(daemon_->ring_address()))->Append("log", "x"));
  EXPECT_EQ(daemon_->Stop(), 0);
}

TEST_F(TlsTest, AClientIsWhoItsVerifiedCertificateSays) {
  Start(TlsFlags({mutual_, AccessFlag("cert:Billing Service append a\n"
                                      "cert:app.example append b\n"
                                      "cert:spiffe://example/app append c\n" +
                                      Token("t") + " append d\n" + ThisUser() +
                                      " admin *\n")}),
        {"a", "b", "c", "d"});
  const auto writable = [&](const KeyPair& own, const std::string& token = "") {
    const auto client = Must(Trusting(authority_, own, token));
    std::string logs;
    for (const char* log : {"a", "b", "c", "d"}) {
      if (client->Append(log, "x").ok()) logs += log;
    }
    return logs;
  };
  const KeyPair billing = Certify(dir_, "Billing Service", &authority_);
  EXPECT_EQ(writable(billing), "a");
  EXPECT_EQ(writable(billing, "t"), "ad");
  EXPECT_EQ(writable(Certify(dir_, "app", &authority_,
                             "DNS:app.example,URI:spiffe://example/app")),
            "bc");
  EXPECT_TRUE(Denied(Trusting(authority_, billing, "wrong"), "unknown token"));
  EXPECT_TRUE(
      Denied(Trusting(authority_, Certify(dir_, ThisUser(), &authority_)),
             "cert:user:"));

  const KeyPair other = Certify(dir_, "authority");
  EXPECT_TRUE(
      FailsWith(Trusting(authority_, Certify(dir_, "Billing Service", &other)),
                Reason::kUnavailable));
  EXPECT_TRUE(FailsWith(Trusting(authority_, {}, "t"), Reason::kUnavailable));
}

TEST_F(TlsTest, WithoutAnAuthorityACertificateProvesNothing) {
  Start(TlsFlags({AccessFlag(Token("t") + " admin *\n")}));
  ChangeRules("cert:app admin *\n");
  EXPECT_TRUE(Says(daemon_->process().err(), "cert: matches nobody"));
  EXPECT_TRUE(Denied(Trusting(authority_, Certify(dir_, "app", &authority_)),
                     "no certificate"));
}

TEST_F(TlsTest, CertificatesAreReplacedWhileItServes) {
  PutText(dir_ / "clients.crt", ContentsOf(authority_.cert));
  Start(TlsFlags({"--tls-client-ca=" + dir_ / "clients.crt"}), {"log"});
  const KeyPair old_client = Certify(dir_, "app", &authority_);
  const auto connected = Must(Trusting(authority_, old_client));
  ASSERT_OK(connected->Append("log", "x"));

  const KeyPair next = Certify(dir_, "next authority");
  const KeyPair next_server = Certify(dir_, "server", &next);
  const KeyPair next_client = Certify(dir_, "app", &next);
  PutText(server_.cert, ContentsOf(next_server.cert));
  ASSERT_TRUE(daemon_->process().WaitForErr("it is not the key of"));
  EXPECT_OK(Trusting(authority_, old_client));

  PutText(server_.key, ContentsOf(next_server.key));
  PutText(dir_ / "clients.crt", ContentsOf(next.cert));
  ASSERT_TRUE(Eventually([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
    return Trusting(next, next_client).ok();
  }));
  EXPECT_TRUE(FailsWith(Trusting(next, old_client), Reason::kUnavailable));
  EXPECT_TRUE(
      FailsWith(Trusting(authority_, next_client), Reason::kUnavailable));
  // This one could not connect again.
  EXPECT_EQ(Must(connected->Append("log", "x")).last_lsn, 2);
}

TEST_F(TlsTest, BadFilesAreNamedAtTheStart) {
  const auto refused = [&](const std::string& flag) {
    return RefusedStart(TlsFlags({flag}));
  };
  EXPECT_TRUE(Says(RefusedStart({"--tls-cert=" + server_.cert}), "together"));
  EXPECT_TRUE(Says(RefusedStart({mutual_}), "needs --tls-cert"));
  EXPECT_TRUE(Says(refused("--tls-key=" + authority_.key), "not the key of"));
  EXPECT_TRUE(Says(refused("--tls-key=" + dir_ / "absent"), "No such file"));
  EXPECT_TRUE(Says(refused("--tls-key=" + dir_.path()), "not a regular file"));
  EXPECT_TRUE(Says(refused("--tls-cert=" + server_.key), "no certificate"));
  EXPECT_TRUE(
      Says(refused("--tls-client-ca=" + server_.key), "no certificate"));

  const std::string bad = dir_ / "bad";
  PutText(bad, ContentsOf(server_.cert) +
                   ContentsOf(authority_.cert).substr(0, 200));
  EXPECT_TRUE(Says(refused("--tls-cert=" + bad), "is damaged"));
  PutText(bad, RunProcess({"openssl", "pkey", "-in", server_.key, "-aes128",
                           "-passout", "pass:word"})
                   .out);
  EXPECT_TRUE(Says(refused("--tls-key=" + bad), "no unencrypted private key"));
}

TEST_F(TlsTest, TheCommandLineConnectsAndNobodyPrintsASecret) {
  const std::string token = "s3cret-right";
  Start(TlsFlags({mutual_, AccessFlag(Token(token) + " append log\n")}),
        {"log"});
  const KeyPair own = Certify(dir_, "app", &authority_);
  std::string said;
  const auto run = [&](Flags words, const ProcessOptions& options = {}) {
    words.insert(words.begin(),
                 {BinaryPath("firmlog"), "--server", daemon_->address()});
    ProcessResult result = RunProcess(words, options);
    said += result.out + result.err;
    return result;
  };
  PutText(dir_ / "token", token + "\r\n");
  EXPECT_EQ(
      run({"append", "log", "x", "--tls-ca", authority_.cert, "--tls-cert",
           own.cert, "--tls-key", own.key, "--token-file", dir_ / "token"})
          .out,
      "1\n")
      << said;
  ProcessOptions variables{.environment = {{"FIRMLOG_TLS_CA", authority_.cert},
                                           {"FIRMLOG_TLS_CERT", own.cert},
                                           {"FIRMLOG_TLS_KEY", own.key},
                                           {"FIRMLOG_TOKEN", token}}};
  EXPECT_EQ(run({"append", "log", "x"}, variables).out, "2\n") << said;
  EXPECT_EQ(run({"info", "--tls-name", "other"}, variables).exit_code, 3);
  EXPECT_TRUE(Says(run({"read", "log"}, variables).err,
                   "\"cert:app\" with the token of line 1 may not read"));
  EXPECT_TRUE(Says(run({"info", "--token-file", token}).err, "No such file"));
  variables.environment["FIRMLOG_TOKEN"] = "s3cret-wrong";
  EXPECT_EQ(run({"info"}, variables).exit_code, 1);
  ASSERT_TRUE(daemon_->process().WaitForErr("with an unknown token may not"));

  const std::string key = ContentsOf(server_.key);
  said += RefusedStart(TlsFlags({"--tls-key=" + key}));
  PutText(server_.key, key.substr(0, key.size() / 2));
  AccessFlag("token:" + token + " read *\n");
  ASSERT_TRUE(daemon_->process().WaitForErr("no unencrypted private key"));
  ASSERT_TRUE(daemon_->process().WaitForErr("WHO must be"));
  EXPECT_EQ(daemon_->Stop(), 0);
  said += daemon_->process().err();
  EXPECT_FALSE(Says(said, "s3cret"));
  EXPECT_FALSE(Says(said, Token(token).substr(20)));
  for (const absl::string_view line :
       absl::StrSplit(key, '\n', absl::SkipEmpty())) {
    EXPECT_FALSE(Says(said, std::string(line.substr(0, 24))));
  }
}

}  // namespace
}  // namespace firmlog::test
