// Retention, the bounds on the state, and a full disk.

#include <deque>

#include "firmlog/limits.h"
#include "tests/engine/simulated_store.h"

namespace firmlog::test {
namespace {

class SpaceTest : public StoreTest {
 protected:
  void RunJanitorFor(int seconds) {
    for (; seconds > 0; --seconds) {
      now_ += kNanosInSecond;
      core_->janitor().Step();
      core_->Pump();
    }
  }
};

TEST_P(SpaceTest, AQuietLogsFilesGoWhenItsRecordsExpire) {
  ASSERT_OK(engine_->UpdateLog("log", {.max_age_seconds = 60}).Wait());
  Fill(1, 500);
  Checkpoint();
  RunJanitorFor(60);
  EXPECT_EQ(Describe().first_lsn, 1);
  EXPECT_FALSE(Files("/data/archive").empty());
  RunJanitorFor(1);
  EXPECT_EQ(Describe().first_lsn, 501);
  EXPECT_TRUE(Files("/data/archive").empty());

  LosePower();
  ASSERT_OK(Open());
  EXPECT_TRUE(Append({{{"", "next"}}}).starts_with("stored 501"));
}

TEST_P(SpaceTest, WhereARowGoesFollowsFromTheRequestsAlone) {
  // Each table has its own order while they all exist.
  std::deque<LooseStore> stores;
  const auto add_producers = [](const LooseStore& store, const char* log) {
    ASSERT_OK(store.engine->CreateLog(log, {}).Wait());
    for (int i = 0; i < 40; ++i) {
      ASSERT_OK(store.Append(log, {{{"", "x"}}, absl::StrCat("p", i), 1}));
    }
  };
  for (int i = 0; i < 4; ++i) {
    LooseStore& store = stores.emplace_back(GetParam(), Image());
    ASSERT_OK(store.Open());
    add_producers(store, "old");
  }
  for (LooseStore& store : stores) {
    ASSERT_OK(store.engine->DeleteLog("old", 0).Wait());
    add_producers(store, "new");
    store.Checkpoint();
    EXPECT_TRUE(ImageOf(store.medium) == ImageOf(stores.front().medium));
  }
}

TEST_P(SpaceTest, AReaderThatATrimOvertakesIsTold) {
  Fill(1, 500);
  const auto reader = Must(engine_->NewReader("log", {}).Wait());
  const auto ignore = [](const auto&) {};
  ASSERT_OK(reader->Read(100, ignore));
  ASSERT_OK(engine_->Trim("log", 400, 0));
  const absl::Status status = reader->Read(100, ignore).status();
  EXPECT_TRUE(FailsWith(status, Reason::kTrimmed));
  EXPECT_EQ(DetailOf(status).actual, 400);
}

TEST_P(SpaceTest, AProducerIsKnownAfterATrimACheckpointAndAPowerLoss) {
  for (uint64_t i = 1; i <= kProducerWindowBatches + 1; ++i) {
    Append({{{"", "x"}}, "p", i});
  }
  ASSERT_OK(engine_->Trim("log", Describe().next_lsn, 0));
  Checkpoint();
  LosePower();
  ASSERT_OK(Open());
  EXPECT_TRUE(Append({{{"", "x"}}, "p", 2}).starts_with("duplicate 2 2"));
  EXPECT_EQ(Append({{{"", "x"}}, "p", 1}), "sequence_expired 66");
  EXPECT_EQ(Describe().next_lsn, 66);
}

TEST_P(SpaceTest, OnlyATemporaryProducerExpiresAndNotByAJumpOfTheClock) {
  Append({{{"", "x"}}, "~temporary", 1});
  Append({{{"", "x"}}, "named", 1});
  now_ += 86400 * kNanosInSecond;
  RunJanitorFor(kTemporaryProducerSeconds);
  EXPECT_EQ(
      Must(engine_->GetProducer("log", "~temporary").Wait()).next_sequence, 2);
  RunJanitorFor(60);
  LosePower();
  ASSERT_OK(Open());
  EXPECT_EQ(
      Must(engine_->GetProducer("log", "~temporary").Wait()).next_sequence, 1);
  EXPECT_EQ(Must(engine_->GetProducer("log", "named").Wait()).next_sequence, 2);
}

TEST_P(SpaceTest, AWrappingProducerLastsADayUnlessThereAreMany) {
  Stop();
  options_.limits = {.producers = 8};
  ASSERT_OK(Open());
  const auto begin = [this](const char* producer) {
    return Append({.records = {{"", "x"}},
                   .producer = producer,
                   .wrapping = engine::WrappingSequence{}});
  };
  begin("~first");
  RunJanitorFor(2 * kTemporaryProducerSeconds);
  EXPECT_TRUE(begin("~first").starts_with("duplicate 1 "));
  now_ += 86400 * kNanosInSecond;
  RunJanitorFor(2 * kTemporaryProducerSeconds);
  EXPECT_TRUE(begin("~first").starts_with("stored 2 "));

  begin("~second");
  RunJanitorFor(2 * kTemporaryProducerSeconds);
  const std::string again = begin("~first") + begin("~second");
  EXPECT_NE(again.find("stored 4 "), std::string::npos) << again;
}

TEST_P(SpaceTest, EachBoundOnTheStateRefusesAndThenFreesUp) {
  Stop();
  options_.limits = {.logs = 2, .keys = 1, .producers = 1, .cursors = 1};
  ASSERT_OK(Open());
  for (int round = 0; round < 2; ++round) {
    ASSERT_OK(engine_->CreateLog("k", {.index_keys = true}).Wait());
    EXPECT_TRUE(
        FailsWith(engine_->CreateLog("l", {}).Wait(), Reason::kLimitReached));
    EXPECT_TRUE(Append({{{"a", ""}}, "p", 1}, "k").starts_with("stored"));
    EXPECT_TRUE(Append({{{"a", ""}}, "p", 2}, "k").starts_with("stored"));
    EXPECT_TRUE(Append({{{"b", ""}}}, "k").starts_with("limit_reached"));
    EXPECT_TRUE(Append({{{"", ""}}, "q", 1}).starts_with("limit_reached"));
    ASSERT_OK(engine_->SetCursor("k", "c", {}).Wait());
    EXPECT_TRUE(FailsWith(engine_->SetCursor("log", "c", {}).Wait(),
                          Reason::kLimitReached, "cursors"));
    ASSERT_OK(engine_->DeleteLog("k", 0).Wait());
  }
}

TEST_P(SpaceTest, AFullDiskRefusesAppendsUntilATrimMakesRoom) {
  const std::string body(1000, 'x');
  medium_.SetFreeBytes(400'000);
  std::string answer;
  uint64_t stored = 0;
  while ((answer = Append({{{"", body}}})).starts_with("stored")) ++stored;
  EXPECT_EQ(answer, "disk_full 0");
  EXPECT_GT(stored, 200);
  medium_.SetFreeBytes(0);  // Someone else takes the rest.
  for (int i = 0; i < 10; ++i) core_->Pump();

  std::vector<uint64_t> lsns;
  ASSERT_OK(Read({}, lsns));
  EXPECT_EQ(lsns.size(), stored);
  ASSERT_OK(engine_->Trim("log", stored, 0));
  for (int i = 0; i < 10; ++i) core_->Pump();
  EXPECT_FALSE(engine_->GetInfo().disk_full);
  EXPECT_TRUE(Append({{{"", body}}}).starts_with("stored"));
}

TEST_P(SpaceTest, ACheckpointWritesWhatChangedAndNotTheState) {
  ASSERT_OK(engine_->CreateLog("k", {.index_keys = true}).Wait());
  for (int i = 0; i < 5000; ++i) Append({{{std::to_string(i), ""}}}, "k");
  Append({{{"7", ""}}}, "k");
  Checkpoint();
  const uint64_t all = core_->checkpointer().page_bytes_written();
  ASSERT_GT(all, 5000 * 32);
  uint64_t least = all;
  // One of them may have to fold the micro-log into its pages.
  for (int round = 0; round < 2; ++round) {
    const uint64_t before = core_->checkpointer().page_bytes_written();
    Append({{{"42", ""}}}, "k");
    Checkpoint();
    least =
        std::min(least, core_->checkpointer().page_bytes_written() - before);
  }
  EXPECT_LE(least, 2 * sizeof(pmem::Page));
}

FIRMLOG_ON_BOTH_MEDIA(SpaceTest);

}  // namespace
}  // namespace firmlog::test
