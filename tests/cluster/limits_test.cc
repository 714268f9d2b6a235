// A member at its limits, and just past them.

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <deque>

#include "client/ring/connection.h"
#include "firmlog/records.h"
#include "peer.grpc.pb.h"
#include "tests/cluster/group_fixture.h"

namespace firmlog::test {
namespace {

using GroupLimitsTest = GroupTest;

// The refusal of a request that names no group comes from the member itself.
bool ReachesMember(Rpc& rpc) {
  const auto stub = peer::Peer::NewStub(rpc.channel());
  PatientContext context;
  const auto reader = stub->Snapshot(&context, peer::SnapshotRequest());
  return reader->Finish().error_code() == grpc::FAILED_PRECONDITION;
}

bool ComesToAcceptPeers(const TestMember& member) {
  return Eventually([&] {
    Rpc rpc(member.peer_address());
    return ReachesMember(rpc);
  });
}

TEST_F(GroupLimitsTest, AcceptsPeersAgainAfterItsDescriptorsRanOut) {
  // No election, for which it would have to open files.
  common_flags_ = {"--failover-timeout=5s"};
  FormGroup();
  TestMember& follower = *AllBut(Leader()).front();
  const pid_t pid = follower.process().pid();
  rlimit usual{};
  ASSERT_EQ(prlimit(pid, RLIMIT_NOFILE, nullptr, &usual), 0);
  const rlimit none{.rlim_cur = 3, .rlim_max = usual.rlim_max};
  ASSERT_EQ(prlimit(pid, RLIMIT_NOFILE, &none, nullptr), 0);
  Rpc waiting(follower.peer_address());
  waiting.channel()->GetState(/*try_to_connect=*/true);
  EXPECT_TRUE(follower.process().WaitForErr(
      "peers' address: cannot accept a connection: Too many open files"));

  ASSERT_EQ(prlimit(pid, RLIMIT_NOFILE, &usual, nullptr), 0);
  EXPECT_TRUE(ComesToAcceptPeers(follower));
  Append("one");
  AwaitCopy(follower, {"one"});
}

TEST_F(GroupLimitsTest, ClientsLeaveRoomForPeersAndPeersForTheStore) {
  etcd_.Start();
  TestMember& member = NewMember("a");
  Flags command = member.Command(GroupFlags(member, {"--bootstrap"}));
  command.insert(command.begin(), {"prlimit", "--nofile=256"});
  Process process(command);
  ASSERT_TRUE(process.WaitForErr("leading epoch")) << process.err();
  ASSERT_TRUE(process.WaitForErr(" ready\n")) << process.err();

  std::deque<Rpc> clients;
  while (clients.emplace_back(member.address()).Call(&Stub::GetInfo, "").ok()) {
    ASSERT_LE(clients.size(), 128);
  }
  std::deque<Rpc> peers;
  while (ReachesMember(peers.emplace_back(member.peer_address()))) {
    ASSERT_LE(peers.size(), 64);
  }
  EXPECT_GT(peers.size(), 16);
  EXPECT_TRUE(process.WaitForErr("peers' address: refused a connection"));

  peers.clear();
  EXPECT_TRUE(ComesToAcceptPeers(member));
}

TEST_F(GroupLimitsTest, AnEighthMemberWaitsForAPlace) {
  FormGroup();
  for (const char* name : {"d", "e", "f", "g"}) Start(NewMember(name));
  AwaitInSync("a b c d e f g");
  Append("one");
  TestMember& eighth = NewMember("h");
  Start(eighth);
  EXPECT_TRUE(eighth.process().WaitForErr(
      "cannot join: the group has 7 members, which is the limit"));
  EXPECT_EQ(Must(Call(&Stub::GetGroup, "")).members_size(), 7);

  TestMember& old = *AllBut(Leader()).front();
  ASSERT_EQ(old.Stop(), 0);
  AwaitInSync(NamesBut(eighth));
  const ProcessResult removed = Leader().Cli({"cluster", "remove", old.name()});
  ASSERT_EQ(removed.exit_code, 0) << removed.err;
  AwaitCopy(eighth, {"one"});
}

// The same address, with zeros before its port.
std::string PaddedAddress(std::string address, size_t size) {
  address.insert(address.rfind(':') + 1, size - address.size(), '0');
  return address;
}

TEST_F(GroupLimitsTest, AnAdvertisedAddressHasAtMost127Bytes) {
  common_flags_ = {"--failover-timeout=5s"};
  TestMember& leader = NewMember("a");
  for (const std::string flag : {"--advertise=", "--peer-advertise="}) {
    const ProcessResult refused = RunProcess(leader.Command(
        GroupFlags(leader, {flag + PaddedAddress(leader.address(), 128)})));
    EXPECT_EQ(refused.exit_code, 2) << flag;
    EXPECT_THAT(refused.err, testing::HasSubstr("at most 127 bytes"));
  }

  etcd_.Start();
  const std::string longest = PaddedAddress(leader.address(), 127);
  Start(leader,
        {"--bootstrap", "--advertise=" + longest,
         "--peer-advertise=" + PaddedAddress(leader.peer_address(), 127)});
  TestMember& follower = NewMember("b");
  Start(follower);
  AwaitInSync("a b");
  ASSERT_TRUE(Eventually([&] {
    return LeaderOf(Rpc(follower.address()).Append("log", {"x"}).status()) ==
           longest;
  }));

  const auto connection = Must(ring::Connection::Attach(
      follower.daemon().socket_path(), ring::Clock::now() + kPatience));
  std::string packed;
  ASSERT_OK(PackRecord("x", "", {}, packed));
  ASSERT_TRUE(connection->TrySubmit({.log = "log", .records = packed}));
  ASSERT_EQ(connection->Wait(kPatience, {}), ring::WaitResult::kReady);
  EXPECT_EQ(LeaderOf(ring::ErrorOf(*connection->Peek())), longest);
}

}  // namespace
}  // namespace firmlog::test
