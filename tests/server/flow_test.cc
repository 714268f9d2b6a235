// What slow, fast and many clients cost the daemon.

#include <atomic>
#include <deque>
#include <thread>

#include "absl/strings/str_cat.h"
#include "firmlog/limits.h"
#include "server/grpc/bounds.h"
#include "tests/server/rpc.h"
#include "tests/support/eventually.h"

namespace firmlog::test {
namespace {

// Half of what the tests below push through the daemon.
constexpr int64_t kMemoryAllowance = 96 * kMiB;
constexpr size_t kTrafficRecords = 192;

class FlowTest : public DaemonTest {
 protected:
  using DaemonTest::DaemonTest;

  static std::string Megabyte(size_t number) {
    std::string body = std::to_string(number);
    body.resize(kMaxRecordBytes, '.');
    return body;
  }

  // Touches the journal and the daemon's fixed buffers.
  int64_t WarmResidentBytes() {
    rpc_.Create("warm");
    for (int i = 0; i < 24; ++i) Must(rpc_.Append("warm", {Megabyte(0)}));
    return daemon_.ResidentBytes();
  }
};

TEST_F(FlowTest, StalledBackupsAreBoundedAndHoldUpNeitherAppendsNorAStop) {
  for (size_t i = 1; i <= 40; ++i) Must(rpc_.Append("log", {Megabyte(i)}));
  struct Backup {
    PatientContext context;
    std::unique_ptr<grpc::ClientReader<v1::BackupResponse>> stream;
  };
  std::deque<Backup> backups;
  const auto start = [&](const std::string& request = "") {
    Backup& backup = backups.emplace_back();
    backup.stream = rpc_.stub().Backup(&backup.context,
                                       FromText<v1::BackupRequest>(request));
    v1::BackupResponse response;
    return backup.stream->Read(&response)
               ? absl::OkStatus()
               : FromGrpcStatus(backup.stream->Finish());
  };
  EXPECT_TRUE(Refused(start("held_files: 'x'"), Reason::kInvalidArgument));
  for (size_t i = 0; i < server::kMaxBackups; ++i) ASSERT_OK(start());
  EXPECT_TRUE(Refused(start(), Reason::kLimitReached, server::kMaxBackups));
  backups[1].context.TryCancel();
  EXPECT_TRUE(Eventually([&] { return start().ok(); }));
  EXPECT_OK(rpc_.Append("log", {"more"}));
  EXPECT_EQ(daemon_.Stop(), 0);
}

TEST_F(FlowTest, APausedFollowingReadCostsBoundedMemoryAndMissesNothing) {
  const int64_t before = WarmResidentBytes();
  // It shares its connection with the writer and the other following read.
  ReadStream paused(rpc_, "log: 'log' follow: true");
  ReadStream keen(rpc_, "log: 'log' follow: true");
  for (size_t lsn = 1; lsn <= kTrafficRecords; ++lsn) {
    ASSERT_OK(rpc_.Append("log", {Megabyte(lsn)}));
    ASSERT_EQ(Must(keen.CatchUpTo(lsn + 1)).size(), 1);
  }
  EXPECT_LT(daemon_.ResidentBytes() - before, kMemoryAllowance);

  for (size_t lsn = 1; lsn <= kTrafficRecords;) {
    const v1::ReadResponse response = Must(paused.Next());
    for (const v1::Record& record : response.records()) {
      ASSERT_EQ(record.lsn(), lsn);
      ASSERT_TRUE(record.body() == Megabyte(lsn++));
    }
  }
}

class StalledReadersTest : public FlowTest {
 protected:
  using FlowTest::FlowTest;

  static constexpr size_t kReaders = 400;

  // Each takes no record, and its window has no room for one.
  void Stall(size_t records) {
    for (size_t lsn = 1; lsn <= records + 1; ++lsn) {
      Must(rpc_.Append("log", {Megabyte(lsn)}));
    }
    before_ = WarmResidentBytes();
    for (size_t i = 0; i < kReaders; ++i) {
      const size_t lsn = 1 + i % records;
      readers_.emplace_back(
          narrow_, absl::StrCat("log: 'log' limit: 1 from_lsn: ", lsn));
    }
    ASSERT_TRUE(Eventually([&] { return Growth() > 32 * kMiB; }));
    EXPECT_TRUE(Must(rpc_.Read("log: 'log' limit: 1 last: 1")) ==
                Bodies{Megabyte(records + 1)});
  }
  int64_t Growth() { return daemon_.ResidentBytes() - before_; }

  Rpc narrow_{daemon_.address(), /*widen_windows=*/false};
  std::deque<ReadStream> readers_;
  int64_t before_ = 0;
};

TEST_F(StalledReadersTest, ThoseAtTheSameRecordsShareThemAndAllGoOn) {
  Stall(4);
  EXPECT_LT(Growth(), kMemoryAllowance);
  for (size_t i = 0; i < kReaders; ++i) {
    ASSERT_TRUE(Must(readers_[i].ReadToEnd()) == Bodies{Megabyte(1 + i % 4)});
  }
}

// Whether the files that they read are compressed.
class ManyStalledReadersTest : public testing::WithParamInterface<bool>,
                               public StalledReadersTest {
 protected:
  ManyStalledReadersTest()
      : StalledReadersTest(
            Flags{GetParam() ? "--compress=on" : "--compress=off"}) {}
};
INSTANTIATE_TEST_SUITE_P(Compression, ManyStalledReadersTest, testing::Bool());

TEST_P(ManyStalledReadersTest, PastTheBoundTheyAreToldToResumeAndOthersGoOn) {
  // A cache of 16 MiB, and the buffers of the threads that decode and encode.
  constexpr int64_t kForChunks = 64 * kMiB;
  Stall(kReaders);
  EXPECT_LT(Growth(), 220 * kMiB + (GetParam() ? kForChunks : 0));
  size_t ended = 0;
  for (size_t i = 0; i < kReaders; ++i) {
    const absl::StatusOr<Bodies> read = readers_[i].ReadToEnd();
    if (read.ok()) {
      ASSERT_TRUE(*read == Bodies{Megabyte(1 + i)});
    } else {
      ASSERT_TRUE(FailsWith(read, Reason::kUnavailable, "stalled"));
      ++ended;
    }
  }
  EXPECT_GT(ended, 0);
}

TEST_F(FlowTest, AFastWriterCostsBoundedMemory) {
  const int64_t before = WarmResidentBytes();
  SessionStream session(rpc_);
  const std::jthread sender([&] {
    const std::vector message = {BatchOf("log", {Megabyte(0)})};
    for (size_t i = 0; i < kTrafficRecords; ++i) session.Send(message);
  });
  int64_t most = 0;
  for (size_t lsn = 1; lsn <= kTrafficRecords; ++lsn) {
    EXPECT_EQ(Must(session.Next()).first_lsn(), lsn);
    most = std::max(most, daemon_.ResidentBytes());
  }
  EXPECT_LT(most - before, kMemoryAllowance);
}

TEST_F(FlowTest, AWriterThatTakesNoAnswersIsStoppedAndLosesNone) {
  constexpr size_t kMessages = 2000;
  const int64_t before = WarmResidentBytes();
  SessionStream session(rpc_);
  std::atomic<size_t> sent = 0;
  std::atomic<bool> enough = false;
  std::jthread sender([&] {
    const std::vector message(kMaxSessionMessageBatches,
                              BatchOf("log", {std::string(100, 'x')}));
    while (sent < kMessages && !enough && session.Send(message)) ++sent;
    session.EndInput();
  });
  for (size_t seen = 0; seen == 0 || seen != sent;) {
    seen = sent;
    std::this_thread::sleep_for(std::chrono::milliseconds(300));
  }
  EXPECT_LT(sent, kMessages);
  EXPECT_LT(daemon_.ResidentBytes() - before, kMemoryAllowance);
  EXPECT_OK(rpc_.Append("warm", {"others go on"}));

  enough = true;
  size_t in_order = 0;
  for (absl::StatusOr<v1::AppendResponse> result; session.Receive(result);) {
    if (result.ok() && result->first_lsn() == in_order + 1) ++in_order;
  }
  sender.join();
  EXPECT_EQ(in_order, sent * kMaxSessionMessageBatches);
}

TEST_F(FlowTest, AThousandFollowingReadsNeedNoMoreThreads) {
  const int64_t threads = daemon_.CountThreads();
  std::deque<Rpc> connections;
  std::deque<ReadStream> tails;
  for (int i = 0; i < 1000; ++i) {
    if (i % 10 == 0) connections.emplace_back(daemon_.address());
    tails.emplace_back(connections.back(), "log: 'log' follow: true");
    ASSERT_OK(tails.back().CatchUpTo(1));
  }

  ASSERT_OK(rpc_.Append("log", {"news"}));
  for (ReadStream& tail : tails) {
    ASSERT_EQ(Must(tail.CatchUpTo(2)), Bodies{"news"});
  }
  EXPECT_LE(daemon_.CountThreads(), threads);
}

TEST_F(FlowTest, PastTheLimitOfReadsOnlyThatClientsReadsAreRefused) {
  std::deque<ReadStream> tails;
  for (size_t i = 0; i < server::kMaxStreams; ++i) {
    tails.emplace_back(rpc_, "log: 'log' follow: true");
    ASSERT_OK(tails.back().Next());
  }
  EXPECT_TRUE(Refused(rpc_.Read("log: 'log'"), Reason::kLimitReached,
                      server::kMaxStreams));
  rpc_.Create("other");
  SessionStream writer(rpc_);
  ASSERT_TRUE(writer.Send({BatchOf("other", {"x"})}));
  EXPECT_OK(writer.Next());
  EXPECT_OK(Rpc(daemon_.address()).Read("log: 'log'"));
}

TEST_F(FlowTest, PastTheLimitOfSessionsOnlyThatClientsAreRefused) {
  std::deque<SessionStream> sessions;
  for (size_t i = 0; i < server::kMaxStreams; ++i) {
    ASSERT_TRUE(sessions.emplace_back(rpc_).Send({BatchOf("log", {"x"})}));
  }
  for (SessionStream& session : sessions) ASSERT_OK(session.Next());
  EXPECT_TRUE(Refused(SessionStream(rpc_).Finish(), Reason::kLimitReached,
                      server::kMaxStreams));
  EXPECT_EQ(Must(rpc_.Read("log: 'log'")).size(), server::kMaxStreams);
  Rpc other(daemon_.address());
  SessionStream modest(other);
  ASSERT_TRUE(modest.Send({BatchOf("log", {"x"})}));
  EXPECT_OK(modest.Next());
}

TEST_F(FlowTest, ClientsThatLeaveGiveBackTheirDescriptors) {
  const int64_t before = daemon_.CountDescriptors();
  for (int i = 0; i < 200; ++i) {
    Rpc rpc(i % 2 == 0 ? daemon_.address() : daemon_.unix_address());
    ReadStream tail(rpc, "log: 'log' follow: true");
    ASSERT_OK(tail.CatchUpTo(1));
  }
  EXPECT_TRUE(Eventually([&] { return daemon_.CountDescriptors() <= before; }));
  EXPECT_EQ(daemon_.Stop(), 0);
  EXPECT_EQ(daemon_.process().err().find("cut off"), std::string::npos);
}

TEST(ConnectionLimitTest, ConnectionsLeaveTheStoreItsDescriptors) {
  TestDaemon daemon({.start = false});
  std::vector<std::string> command = daemon.Command();
  command.insert(command.begin(), {"prlimit", "--nofile=256"});
  Process process(command);
  ASSERT_TRUE(process.WaitForErr(" ready\n")) << process.err();
  Rpc early(daemon.address());
  early.Create("log");

  std::deque<Rpc> crowd;
  while (crowd.emplace_back(daemon.address()).Call(&Stub::GetInfo, "").ok()) {
    ASSERT_LE(crowd.size(), 128);
  }
  EXPECT_TRUE(process.WaitForErr("raise the limit on open files"));
  // More than the journal holds, so the archive must open its files.
  for (int i = 0; i < 24; ++i) {
    ASSERT_OK(early.Append("log", {std::string(kMaxRecordBytes, 'x')}));
  }
  EXPECT_EQ(Must(early.Read("log: 'log'")).size(), 24);

  crowd.clear();
  EXPECT_TRUE(Eventually(
      [&] { return Rpc(daemon.address()).Call(&Stub::GetInfo, "").ok(); }));
}

}  // namespace
}  // namespace firmlog::test
