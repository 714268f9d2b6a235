// A member at its limits, and just past them.

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <deque>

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

}  // namespace
}  // namespace firmlog::test
