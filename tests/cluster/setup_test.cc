// A member's settings, its first start, and TLS.

#include <gmock/gmock.h>

#include <filesystem>

#include "peer.grpc.pb.h"
#include "server/cluster/channels.h"
#include "tests/cluster/group_fixture.h"

namespace firmlog::test {
namespace {

class SetupTest : public GroupTest {
 protected:
  TempDir dir_;
};

TEST_F(SetupTest, TheOldGroupCannotDisturbOneFoundedOnItsSurvivor) {
  FormGroup();
  Append("before");
  TestMember& survivor = Leader();
  const std::vector<TestMember*> others = AllBut(survivor);
  for (TestMember* member : others) member->Kill();
  survivor.Kill();
  ASSERT_TRUE(std::filesystem::remove(survivor.daemon().data_dir() +
                                      "/journal/replica"));
  Start(survivor, {"--group=new", "--bootstrap", "--min-in-sync=1"});
  Append("after");
  const uint64_t epoch = Must(survivor.View()).epoch();

  Start(*others[0]);
  EXPECT_TRUE(
      others[0]->process().WaitForErr("it belongs to the group \"new\""));
  others[0]->Kill();
  Process stranger(others[1]->Command(GroupFlags(*others[1], {"--group=new"})));
  EXPECT_TRUE(stranger.WaitForErr("only with empty directories"));
  EXPECT_EQ(Append("later"), 3);
  EXPECT_EQ(Must(survivor.View()).epoch(), epoch);
}

TEST_F(SetupTest, BadSettingsAreNamedAndChangeNothing) {
  TestMember& member = NewMember("a");
  const KeyPair certificate = Certify(dir_, "member");
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"--member=a/b", "bad member name"},
      {"--group=-", "bad group name"},
      {"--etcd=127.0.0.1", "is not HOST:PORT"},
      {"--etcd=https://" + etcd_.address(), "needs --etcd-tls-ca"},
      {"--bootstrap=yes", "is not true or false"},
      {"--min-in-sync=8", "is not from 1 to 7"},
      {"--failover-timeout=1ms", "is not from 100ms to 60s"},
      {"--listen=off", "--group needs --listen"},
      {"--advertise=0.0.0.0:1", "that others can connect to"},
      {"--peer-tls-ca=" + certificate.cert, "go together"},
      {"--peer-tls-key=" + certificate.cert, "with a PRIVATE KEY"},
      {"--etcd-tls-ca=" + dir_ / "none", "No such file"}};
  for (const auto& [flag, complaint] : cases) {
    const ProcessResult result =
        RunProcess(member.Command(GroupFlags(member, {flag})));
    EXPECT_EQ(result.exit_code, 2) << flag;
    EXPECT_THAT(result.err, testing::HasSubstr(complaint));
  }
  EXPECT_THAT(RunProcess(member.Command({"--member=a"})).err,
              testing::HasSubstr("need --group NAME"));
  EXPECT_FALSE(std::filesystem::exists(member.daemon().data_dir()));
}

TEST_F(SetupTest, APeerAddressBeyondLoopbackNeedsTls) {
  // In a network of its own, which reaches nobody.
  const Flags alone = {"unshare", "--map-root-user", "--net"};
  if (RunProcess({alone[0], alone[1], alone[2], "true"}).exit_code != 0) {
    GTEST_SKIP() << "cannot make a network namespace";
  }
  TestMember& member = NewMember("a");
  const auto command = [&](const Flags& flags) {
    Flags words = member.Command(GroupFlags(member, flags));
    words.insert(words.begin(), alone.begin(), alone.end());
    return words;
  };
  const std::string open = "--peer-listen=0.0.0.0:7422";
  const std::string advertise = "--peer-advertise=127.0.0.1:7422";
  const std::vector<std::pair<Flags, std::string>> refused = {
      {{open, advertise}, "or --insecure"},
      {{"--peer-listen=192.0.2.1:7422"}, "or --insecure"},
      {{open, "--insecure"}, "needs --peer-advertise"},
      {{"--listen=0.0.0.0:7420", "--insecure"}, "needs --advertise"}};
  for (auto [flags, complaint] : refused) {
    for (const bool only_check : {false, true}) {
      if (only_check) flags.emplace_back("--check-config");
      const ProcessResult result = RunProcess(command(flags));
      EXPECT_EQ(result.exit_code, 2);
      EXPECT_THAT(result.err, testing::HasSubstr(complaint));
    }
  }

  const auto warns = [&](Flags flags) {
    flags.insert(flags.end(), {open, advertise});
    Process process(command(flags));
    EXPECT_TRUE(process.WaitForErr("for peers on 0.0.0.0")) << process.err();
    return process.err().find("could copy or overwrite") != std::string::npos;
  };
  const KeyPair own = Certify(dir_, "member");
  EXPECT_TRUE(warns({"--insecure"}));
  EXPECT_FALSE(warns({"--peer-tls-ca=" + own.cert, "--peer-tls-key=" + own.key,
                      "--peer-tls-cert=" + own.cert}));
}

TEST_F(SetupTest, WaitsForItsFounderAndTurnsClientsAway) {
  etcd_.Start();
  TestMember& member = NewMember("b");
  Start(member);
  EXPECT_TRUE(absl::IsUnavailable(member.View().status()));
  EXPECT_EQ(member.Stop(), 0);
  EXPECT_FALSE(std::filesystem::exists(member.daemon().data_dir()));
}

TEST_F(SetupTest, MembersThatAllBootstrapAtOnceFormOneGroup) {
  // It reads, but takes no swap. So each makes a store, and none is first.
  etcd_.Start("http", {"--quota-backend-bytes=1"});
  common_flags_.emplace_back("--bootstrap");
  TestMember& killed = NewMember("a");
  const std::vector<TestMember*> members = {&killed, &NewMember("b"),
                                            &NewMember("c")};
  for (TestMember* member : members) Start(*member);
  for (TestMember* member : members) {
    ASSERT_TRUE(member->process().WaitForErr(", store "));
  }
  killed.Kill();
  etcd_.Kill();
  std::filesystem::remove_all(etcd_.data_dir());
  etcd_.Start();
  AwaitInSync("b c");
  Start(killed);
  AwaitInSync("a b c");
  ASSERT_OK(Call(&Stub::CreateLog, "log: 'log'"));
  Append("one");
  for (TestMember* member : members) AwaitCopy(*member, {"one"});
}

TEST_F(SetupTest, ASingleNodesStoreIsKeptIfAnotherFoundsTheGroupFirst) {
  TestMember& single = NewMember("d");
  single.Start({});
  const std::string store =
      Must(Rpc(single.address()).Call(&Stub::GetInfo, "")).store_id();
  ASSERT_EQ(single.Stop(), 0);
  etcd_.Start("http", {"--quota-backend-bytes=1"});
  Start(single, {"--bootstrap"});
  ASSERT_TRUE(single.process().WaitForErr(", store "));
  single.Kill();
  etcd_.Kill();
  std::filesystem::remove_all(etcd_.data_dir());

  FormGroup();
  for (int start = 0; start < 2; ++start) {
    EXPECT_THAT(
        RunProcess(single.Command(GroupFlags(single, {"--bootstrap"}))).err,
        testing::HasSubstr("but this member has " + store));
  }
}

TEST_F(SetupTest, FindsTheEndpointOfEtcdThatAnswers) {
  const ReservedPort dead;
  common_flags_.push_back("--etcd=" + dead.address() + ",http://" +
                          etcd_.address());
  FormGroup();
  EXPECT_EQ(Append("one"), 1);
}

TEST_F(SetupTest, UsesMutualTlsWithPeersAndEtcd) {
  const KeyPair own = Certify(dir_, "member");
  etcd_.Start("https", {"--client-cert-auth", "--trusted-ca-file=" + own.cert,
                        "--cert-file=" + own.cert, "--key-file=" + own.key});
  for (const std::string prefix : {"--peer-tls-", "--etcd-tls-"}) {
    common_flags_.insert(common_flags_.end(), {prefix + "ca=" + own.cert,
                                               prefix + "cert=" + own.cert,
                                               prefix + "key=" + own.key});
  }
  Start(NewMember("a"), {"--bootstrap"});
  Start(NewMember("b"));
  ASSERT_OK(Call(&Stub::CreateLog, "log: 'log'"));
  Append("one");
  TestMember& late = NewMember("c");
  Start(late);
  AwaitCopy(late, {"one"});

  peer::SnapshotRequest request;
  request.set_group("test");
  request.set_store_id(Call(&Stub::GetInfo, "").value().store_id());
  const auto gets_snapshot = [&](const cluster::Tls& tls) {
    const auto stub = peer::Peer::NewStub(
        cluster::OpenChannel(Leader().peer_address(), tls, kPatience));
    PatientContext context;
    peer::SnapshotChunk chunk;
    return stub->Snapshot(&context, request)->Read(&chunk);
  };
  const std::string authority = ContentsOf(own.cert);
  const KeyPair other = Certify(dir_, "member");
  EXPECT_TRUE(Eventually([&] {
    return gets_snapshot({authority, authority, ContentsOf(own.key)});
  }));
  EXPECT_FALSE(gets_snapshot({}));
  EXPECT_FALSE(gets_snapshot({authority}));
  EXPECT_FALSE(gets_snapshot(
      {authority, ContentsOf(other.cert), ContentsOf(other.key)}));

  TestMember& stranger = NewMember("stranger");
  Start(stranger,
        {"--peer-tls-cert=" + other.cert, "--peer-tls-key=" + other.key});
  EXPECT_TRUE(stranger.process().WaitForErr(
      ": the TLS handshake failed: it refused: tlsv1 alert unknown ca"));
  EXPECT_TRUE(Leader().process().WaitForErr(
      "on the peers' address: TLS handshake with 127.0.0.1 failed: its "
      "certificate is refused: self-signed certificate"));

  TestMember& mismatched = NewMember("d");
  for (const std::string flag : {"--peer-tls-key", "--etcd-tls-key"}) {
    const Flags flags = GroupFlags(mismatched, {flag + "=" + other.key});
    EXPECT_THAT(RunProcess(mismatched.Command(flags)).err,
                testing::HasSubstr(flag + "\": it is not the key of"));
  }
}

}  // namespace
}  // namespace firmlog::test
