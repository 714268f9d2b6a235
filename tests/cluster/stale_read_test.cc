// A client's stale read that has to move from one member to another.

#include <future>
#include <memory>
#include <string>

#include "absl/strings/str_format.h"
#include "firmlog/client.h"
#include "tests/cluster/group_fixture.h"

namespace firmlog::test {
namespace {

// The next batch that has records. It cancels the reader after kPatience.
absl::StatusOr<ReadBatch> NextRecords(Reader& reader) {
  ReadBatch batch;
  auto found = std::async(std::launch::async, [&] {
    while (reader.Next(batch)) {
      if (!batch.records.empty()) return true;
    }
    return false;
  });
  if (found.wait_for(kPatience) != std::future_status::ready) reader.Cancel();
  if (!found.get()) return reader.status();
  return batch;
}

using StaleReadTest = GroupTest;

TEST_F(StaleReadTest, TurnsToTheLeaderIfItResumesOnALaggard) {
  if (!UseSmallDisks()) GTEST_SKIP() << "mounting needs CAP_SYS_ADMIN";
  // No election may disturb who is who.
  common_flags_ = {"--failover-timeout=5s"};
  FormGroup();
  TestMember& leader = Leader();
  TestMember& first = *AllBut(leader).front();
  TestMember& laggard = *AllBut(leader).back();
  Rpc rpc(leader.address());
  rpc.Create("replaced");
  Append("one");
  AwaitCopy(laggard, {"one"});

  // Once it is full it stops at the next record, but still answers stale reads.
  ASSERT_EQ(leader.Cli({"cluster", "min-in-sync", "1"}).exit_code, 0);
  laggard.FillDisk();
  AwaitInSync(NamesBut(laggard));
  ASSERT_TRUE(Eventually([&] {
    return !Must(laggard.View()).members(laggard.name()[0] - 'a').in_sync();
  }));
  // More than it would take so as to reach the delete.
  rpc.Create("bulk");
  for (int i = 0; i < 20; ++i)
    ASSERT_OK(rpc.Append("bulk", {std::string(kMiB, 'x')}));
  Append("two");
  ASSERT_OK(rpc.Call(&Stub::DeleteLog, "log: 'replaced'"));
  for (const char* log : {"replaced", "new"}) {
    rpc.Create(log);
    ASSERT_OK(rpc.Append(log, {"two"}));
  }
  AwaitCopy(first, {"one", "two"});

  // A client each, or the first to find the leader would lead the rest there.
  struct Tail {
    std::string log;
    Reason refusal;  // The laggard's, when the read resumes.
    std::unique_ptr<Client> client;
    std::unique_ptr<Reader> reader;
  };
  Tail tails[] = {{"log", Reason::kOutOfRange},
                  {"new", Reason::kLogNotFound},
                  {"replaced", Reason::kLogReplaced}};
  for (Tail& tail : tails) {
    SCOPED_TRACE(tail.log);
    tail.client =
        Must(Client::Connect(first.address() + "," + laggard.address()));
    tail.reader = tail.client->Read(
        tail.log, {.last = 1, .follow = true, .allow_stale = true});
    const ReadBatch batch = Must(NextRecords(*tail.reader));
    ASSERT_EQ(batch.records.back().body, "two");
    const std::string resumption =
        absl::StrFormat("log: '%s' log_id: %d from_lsn: %d allow_stale: true",
                        tail.log, batch.log_id, batch.next_lsn);
    ASSERT_TRUE(
        FailsWith(Rpc(laggard.address()).Read(resumption), tail.refusal));
  }

  // Now only the laggard can tell the clients where the leader is.
  ASSERT_EQ(first.Stop(), 0);
  AwaitInSync(leader.name());
  for (const Tail& tail : tails) {
    SCOPED_TRACE(tail.log);
    ASSERT_OK(rpc.Append(tail.log, {"three"}));
    const ReadBatch batch = Must(NextRecords(*tail.reader));
    ASSERT_EQ(batch.records.size(), 1);
    EXPECT_EQ(batch.records.front().body, "three");
  }
}

TEST_F(StaleReadTest, AnyMemberSearchesAndASearchOutlivesItsLeader) {
  FormGroup();
  for (const char* body : {"e1", "x", "e2"}) Append(body);
  TestMember& follower = *AllBut(Leader()).front();
  AwaitCopy(follower, {"e1", "x", "e2"});
  EXPECT_EQ(Must(Rpc(follower.address())
                     .Read("log: 'log' allow_stale: true reverse: true "
                           "filters {regex: '^e'}")),
            (Bodies{"e2", "e1"}));

  const auto client = Must(Client::Connect(
      follower.address() + "," + Leader().address(), {.timeout = kPatience}));
  const auto reader = client->Read(
      "log", {.last = 1, .follow = true, .filters = {{.value = "^e"}}});
  EXPECT_EQ(Must(NextRecords(*reader)).records.front().body, "e2");
  Leader().Kill();
  for (const char* body : {"x", "e3"}) Append(body);
  EXPECT_EQ(Must(NextRecords(*reader)).records.front().body, "e3");
}

}  // namespace
}  // namespace firmlog::test
