// Appending while the daemon is well.

#include <malloc.h>

#include <array>
#include <csignal>
#include <random>

#include "firmlog/limits.h"
#include "tests/client/client_fixture.h"

namespace firmlog::test {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;

TEST_P(ClientTest, AnAppendReturnsWhereAndWhenItWasStored) {
  const std::string binary = "\0\xff\n"s;
  const std::array<HeaderView, 3> headers = {
      {{"a", binary}, {"b", ""}, {"a", "again"}}};
  const AppendResult first = Must(client_->Append("log", ""));
  const AppendResult second =
      Must(client_->Append("log", {binary, binary, headers}));
  const AppendResult batch = Must(client_->Append("log", BatchOf({"x", "y"})));
  EXPECT_EQ(first.first_lsn, 1U);
  EXPECT_EQ(second.last_lsn, 2U);
  EXPECT_EQ(batch.first_lsn, 3U);
  EXPECT_EQ(batch.last_lsn, 4U);
  EXPECT_EQ(batch.log_id, Must(client_->DescribeLog("log")).id);
  EXPECT_FALSE(batch.duplicate);

  const std::vector<Record> records = ReadAll("log");
  ASSERT_EQ(BodiesOf(records), (Strings{"", binary, "x", "y"}));
  EXPECT_EQ(records[1].lsn, 2U);
  EXPECT_EQ(records[1].time_unix_nanos, second.time_unix_nanos);
  EXPECT_EQ(records[1].key, binary);
  EXPECT_EQ(records[1].headers,
            (std::vector<Header>{{"a", binary}, {"b", ""}, {"a", "again"}}));
}

TEST_P(ClientTest, AFutureThatIsKeptDoesNotKeepItsRecords) {
  const std::string body(100 << 10, 'x');
  const size_t before = mallinfo2().uordblks;
  std::vector<AppendFuture> kept(400);
  for (AppendFuture& future : kept) {
    future = client_->AppendAsync("log", body);
    ASSERT_OK(future.Wait());
  }
  EXPECT_LT(mallinfo2().uordblks, before + kept.size() * body.size() / 2);
}

// Every size across a ring slot and several lines, then both sides of each
// power of two, then sizes at random, which wrap the ring's arena.
TEST_P(ClientTest, RecordsOfEverySizeComeBackWhole) {
  std::mt19937 random(1);
  std::vector<size_t> sizes;
  for (size_t size = 0; size <= 1100; ++size) sizes.push_back(size);
  for (size_t size = 2048; size <= kMaxRecordBytes; size *= 2) {
    sizes.insert(sizes.end(), {size - 1, size});
    if (size < kMaxRecordBytes) sizes.push_back(size + 1);
  }
  for (int i = 0; i < 200; ++i) {
    sizes.push_back(random() % (kMaxRecordBytes >> random() % 14));
  }
  std::string noise(kMaxRecordBytes + sizes.size(), 0);
  for (char& byte : noise) byte = static_cast<char>(random());

  // Given its sequence, a writer sends each record as a batch of its own.
  const auto writer =
      Must(client_->OpenWriter("log", {.producer = "p", .sequence = 1}));
  for (size_t i = 0; i < sizes.size(); ++i) {
    writer->AppendAsync(noise.substr(i, sizes[i]));
  }
  ASSERT_OK(writer->Flush());
  EXPECT_EQ(Must(client_->GetInfo()).appended_batches, sizes.size());
  const Strings bodies = Bodies("log");
  ASSERT_EQ(bodies.size(), sizes.size());
  for (size_t i = 0; i < sizes.size(); ++i) {
    ASSERT_TRUE(bodies[i] == noise.substr(i, sizes[i])) << sizes[i] << " bytes";
  }
}

TEST_P(ClientTest, TheLargestBatchesAreStoredAndOneByteMoreIsRefused) {
  const std::string largest(kMaxRecordBytes, 'x');
  RecordBatch few = BatchOf({largest, largest, largest});
  EXPECT_TRUE(Rejected(few.Add("x"), Reason::kTooLarge));
  RecordBatch many;
  const std::string body(kMaxBatchBytes / kMaxBatchRecords - 1, 'y');
  for (size_t i = 0; i < kMaxBatchRecords; ++i) ASSERT_OK(many.Add(body, "k"));
  EXPECT_TRUE(Rejected(many.Add(""), Reason::kTooLarge));

  client_->AppendAsync("log", few);
  client_->AppendAsync("log", many);
  EXPECT_TRUE(
      Rejected(client_->Append("log", largest + "x"), Reason::kTooLarge));
  EXPECT_TRUE(
      Rejected(client_->Append("log", {largest, "k"}), Reason::kTooLarge));
  ASSERT_OK(client_->Flush());
  Strings expected(3, largest);
  expected.resize(3 + kMaxBatchRecords, body);
  EXPECT_TRUE(Bodies("log") == expected);
}

TEST_P(ClientTest, BadAppendsAreRefusedAndChangeNothing) {
  const std::array<HeaderView, 1> unnamed = {{{"", "value"}}};
  EXPECT_TRUE(Rejected(client_->Append("typo", "a"), Reason::kLogNotFound));
  for (const std::string& name :
       {""s, "../x"s, "\xff"s, std::string(129, 'n')}) {
    EXPECT_TRUE(Rejected(client_->Append(name, "a"), Reason::kInvalidArgument));
  }
  EXPECT_TRUE(Rejected(client_->Append("log", RecordBatch()),
                       Reason::kInvalidArgument));
  EXPECT_TRUE(Rejected(client_->Append("log", {"a", "", unnamed}),
                       Reason::kInvalidArgument));
  EXPECT_TRUE(Rejected(
      client_->Append("log", {"a", std::string(kMaxKeyBytes + 1, 'k')}),
      Reason::kTooLarge));
  // Only the daemon knows that this log has no key index.
  EXPECT_TRUE(
      Rejected(client_->Append("log", {"a", "k"}, {.expected_key_lsn = 0}),
               Reason::kInvalidArgument));
  EXPECT_EQ(Must(client_->Append("log", "good")).first_lsn, 1U);
  EXPECT_EQ(Must(client_->GetInfo()).log_count, 1U);
}

TEST_P(ClientTest, CallsThatWaitAreMergedAndEachGetsItsOwnLsn) {
  // On a slow machine, the first calls each take one of the ring's 512 slots.
  constexpr uint64_t kCalls = 6000;
  ASSERT_OK(client_->Append("log", "1"));
  Freeze(daemon_);
  std::vector<AppendFuture> futures;
  for (const std::string& body : Numbers(2, kCalls)) {
    futures.push_back(client_->AppendAsync("log", body));
  }
  EXPECT_FALSE(futures.front().Ready());
  daemon_.process().Signal(SIGCONT);
  uint64_t lsn = 1;
  for (AppendFuture& future : futures) {
    const AppendResult stored = Must(future.Wait());
    ASSERT_EQ(stored.first_lsn, ++lsn);
    ASSERT_EQ(stored.last_lsn, lsn);
  }
  EXPECT_LT(Must(client_->GetInfo()).appended_batches, kCalls / 10);
  EXPECT_EQ(Bodies("log"), Numbers(1, kCalls));
}

TEST_P(ClientTest, AppendsThatNobodyWaitsForStillArrive) {
  for (const std::string& body : Numbers(1, 20000)) {
    client_->AppendAsync("log", body);
  }
  EXPECT_TRUE(Eventually([&] { return NextLsn("log") == 20001; }));
}

TEST_P(ClientTest, ThreadsShareAClientAndAConflictAffectsOneCallAlone) {
  constexpr int kThreads = 8;
  constexpr int kCalls = 300;
  const std::array<std::string, 2> logs = {"log", "other"};
  ASSERT_OK(client_->CreateLog("other"));
  std::array<Strings, 2> expected;
  expected.fill(Strings(kThreads * kCalls / 2));
  InParallel(kThreads, [&](int thread) {
    const std::string& log = logs[thread % 2];
    for (int i = 0; i < kCalls; ++i) {
      const std::string body = std::to_string(thread * kCalls + i);
      const uint64_t lsn = Must(client_->Append(log, body)).first_lsn;
      expected[thread % 2].at(lsn - 1) = body;
      if (i % 7 != 0) continue;
      ASSERT_TRUE(
          Rejected(client_->Append(log, "late", {.expected_next_lsn = 1}),
                   Reason::kConflict));
    }
  });
  EXPECT_EQ(Bodies("log"), expected[0]);
  EXPECT_EQ(Bodies("other"), expected[1]);
}

TEST_P(ClientTest, AWriterStopsAtItsFirstFailureAndOthersGoOn) {
  const auto writer = Must(client_->OpenWriter("log"));
  const auto bystander = Must(client_->OpenWriter("log"));
  ASSERT_OK(writer->Append("1"));
  Freeze(daemon_);
  writer->AppendAsync("2");
  AppendFuture conflict = writer->AppendAsync("no", {.expected_next_lsn = 9});
  bystander->AppendAsync("3");
  AppendFuture behind = writer->AppendAsync("never");
  bystander->AppendAsync("4");
  daemon_.process().Signal(SIGCONT);

  EXPECT_TRUE(Rejected(conflict.Wait(), Reason::kConflict, 3));
  EXPECT_TRUE(Rejected(behind.Wait(), Reason::kAborted));
  EXPECT_TRUE(Rejected(writer->Append("later"), Reason::kAborted));
  EXPECT_TRUE(Rejected(writer->Flush(), Reason::kConflict));
  EXPECT_OK(bystander->Flush());
  const WriterProgress progress = writer->progress();
  EXPECT_EQ(progress.durable, 2U);
  EXPECT_EQ(progress.not_written, 3U);
  EXPECT_EQ(progress.unknown + progress.pending, 0U);
  EXPECT_EQ(Bodies("log"), Numbers(1, 4));
  EXPECT_TRUE(Rejected(client_->Flush(), Reason::kConflict));
  EXPECT_OK(client_->Flush());
}

TEST_P(ClientTest, AFullBufferHoldsCallersBackUntilTheirDeadline) {
  const auto client = Connect({.max_buffered_bytes = 1 << 20});
  const std::string body(600'000, 'x');
  ASSERT_OK(client->Append("log", "first"));
  Freeze(daemon_);
  client->AppendAsync("log", body);
  client->AppendAsync("log", body);
  AppendFuture excess = client->AppendAsync("log", body, {.timeout = 50ms});
  EXPECT_TRUE(excess.Ready());
  EXPECT_TRUE(Rejected(excess.Wait(), Reason::kDeadlineExceeded));
  daemon_.process().Signal(SIGCONT);
  for (int i = 0; i < 20; ++i) client->AppendAsync("log", body);
  EXPECT_EQ(Must(client->Append("log", "last")).first_lsn, 24U);
}

TEST_P(ClientTest, ALogThatWasReplacedIsNoticed) {
  const uint64_t old_id = Must(client_->Append("log", "old")).log_id;
  const auto writer = Must(client_->OpenWriter("log"));
  ASSERT_OK(client_->DeleteLog("log"));
  const uint64_t id = Must(client_->CreateLog("log")).id;
  EXPECT_TRUE(Rejected(writer->Append("a"), Reason::kLogReplaced, id));
  EXPECT_TRUE(Rejected(client_->Append("log", "b"), Reason::kLogReplaced, id));
  EXPECT_EQ(Must(client_->Append("log", "c")).log_id, id);
  EXPECT_TRUE(Rejected(client_->Append({"log", old_id}, "d"),
                       Reason::kLogReplaced, id));
  EXPECT_TRUE(
      Rejected(EndOf(*client_->Read({"log", old_id})), Reason::kLogReplaced));
  EXPECT_EQ(Bodies("log"), Strings{"c"});
}

TEST_P(ClientTest, ClosingFlushesAndWhatOutlivesTheClientIsCancelled) {
  auto client = Connect();
  const auto writer = Must(client->OpenWriter("log"));
  const auto tail = client->Read("log", {.follow = true});
  AppendFuture last;
  for (const std::string& body : Numbers(1, 1000)) {
    last = writer->AppendAsync(body);
  }
  client.reset();
  EXPECT_EQ(Must(last.Wait()).last_lsn, 1000U);
  EXPECT_TRUE(Rejected(writer->Append("late"), Reason::kCancelled));
  EXPECT_TRUE(Rejected(EndOf(*tail), Reason::kCancelled));
  EXPECT_EQ(Bodies("log"), Numbers(1, 1000));
}

}  // namespace
}  // namespace firmlog::test
