// Forgetting keys, deleting many, and the limits that keep logs apart.

#include <string>

#include "server/engine/observer.h"
#include "tests/engine/simulated_store.h"

namespace firmlog::test {
namespace {

class KeysTest : public StoreTest {
 protected:
  void Reopen(const engine::StateLimits& limits) {
    Stop();
    options_.limits = limits;
    ASSERT_OK(Open());
  }
  // `padding` decides the size of their rows.
  void AddKeys(const std::string& log, int from, int to, size_t padding = 0) {
    while (from < to) {
      AppendOp batch;
      for (; from < to && batch.records.size() < 50; ++from) {
        batch.records.push_back(
            {absl::StrCat(std::string(padding, 'k'), from), ""});
      }
      ASSERT_TRUE(Append(batch, log).starts_with("stored"));
    }
  }
  uint64_t LatestLsn(const std::string& log, const std::string& key) {
    return Must(
        engine_->GetLatest(log, key, [](const auto& /*record*/) {}).Wait());
  }

  struct Rows {
    size_t keys = 0;  // Dead ones too.
    size_t producer_pages = 0;
    size_t pages = 0;
  };
  Rows CountRows() {
    Rows rows;
    EXPECT_OK(core_->Read([&](engine::Turn& turn) {
      const engine::RowHeap& heap = turn.state().heap();
      rows = {turn.state().keys().size(), heap.PagesOf(engine::kProducerRow),
              heap.page_count()};
      return absl::OkStatus();
    }));
    return rows;
  }
  void Settle() {
    while (core_->signals().sweep_pending.load()) core_->Pump();
  }
};

TEST_P(KeysTest, ATrimForgetsKeysAtOnceAndForGood) {
  EXPECT_TRUE(FailsWith(engine_->CreateLog("k", {.forget_keys = true}).Wait(),
                        Reason::kInvalidArgument, "indexes keys"));
  ASSERT_OK(engine_->CreateLog("k", {.index_keys = true}).Wait());
  AddKeys("k", 0, 3000);
  ASSERT_OK(engine_->Trim("k", 2901, 0));
  EXPECT_EQ(LatestLsn("k", "2899"), 2900);
  EXPECT_EQ(engine_->GetInfo().format_level, 1);

  ASSERT_OK(engine_->UpdateLog("k", {.forget_keys = true}).Wait());
  ASSERT_OK(engine_->UpdateLog("k", {.forget_keys = false}).Wait());
  ASSERT_OK(engine_->Trim("k", 2951, 0));
  Checkpoint();
  ASSERT_GT(CountRows().keys, 1000);
  LosePower();
  ASSERT_OK(Open());
  EXPECT_EQ(engine_->GetInfo().format_level, 2);
  EXPECT_EQ(LatestLsn("k", "2899"), 0);
  EXPECT_EQ(LatestLsn("k", "2900"), 2901);
  EXPECT_EQ(Append({{{"2898", ""}}, "", 0, 0, 0, 2899}, "k"), "conflict 0");
  EXPECT_TRUE(
      Append({{{"2898", ""}}, "", 0, 0, 0, 0}, "k").starts_with("stored"));
  Settle();
  EXPECT_EQ(CountRows().keys, 101);
  EXPECT_EQ(Must(engine_->DescribeLog("k").Wait()).key_count, 101);
  EXPECT_EQ(LatestLsn("k", "2898"), 3001);
}

TEST_P(KeysTest, ALookupThatATrimOvertakesFindsTheKeysNewerRecord) {
  ASSERT_OK(engine_->CreateLog("k", {.index_keys = true}).Wait());
  AddKeys("k", 0, 1);
  uint64_t visited = 0;
  auto lookup = engine_->GetLatest(
      "k", "0", [&](const auto& record) { visited = record.lsn; });
  bool done = false;
  lookup.Start([&done] { done = true; });
  while (!done) core_->Pump();
  AddKeys("k", 0, 1);
  ASSERT_OK(engine_->Trim("k", 2, 0));
  EXPECT_EQ(Must(lookup.Take()), 2);
  EXPECT_EQ(visited, 2);
}

TEST_P(KeysTest, AFencedLogNeedsItsTokenToStartForgetting) {
  ASSERT_OK(engine_->CreateLog("k", {.index_keys = true}).Wait());
  const uint64_t token =
      Must(engine_->Fence("k", std::nullopt).Wait()).fence_token;
  EXPECT_TRUE(FailsWith(engine_->UpdateLog("k", {.forget_keys = true}).Wait(),
                        Reason::kFenced));
  EXPECT_OK(engine_->UpdateLog("k", {.fence_token = token, .forget_keys = true})
                .Wait());
}

TEST_P(KeysTest, PagesStayFewWhileKeysComeAndGoAndChangeSize) {
  ASSERT_OK(engine_->CreateLog("steady", {.index_keys = true}).Wait());
  AddKeys("steady", 0, 2000);
  const size_t before = CountRows().pages;
  ASSERT_OK(engine_->CreateLog("k", {.index_keys = true, .forget_keys = true})
                .Wait());
  for (int round = 0; round < 40; ++round) {
    AddKeys("k", round * 500, (round + 1) * 500, round);
    ASSERT_OK(engine_->Trim("k", (round + 1) * 500 + 1, 0));
  }
  // 500 of the longest take 10 pages, and all of them 280.
  EXPECT_LE(CountRows().pages, before + 30);
  EXPECT_EQ(LatestLsn("steady", "1999"), 2000);
}

TEST_P(KeysTest, ADeleteIsAnsweredFirstAndSweptLaterEvenAfterACrash) {
  ASSERT_OK(engine_->CreateLog("k", {.index_keys = true}).Wait());
  ASSERT_OK(engine_->CreateLog("other", {.index_keys = true}).Wait());
  for (int i = 0; i < 200; ++i) {
    AddKeys("k", i * 25, (i + 1) * 25);
    Append({{{"", ""}}, absl::StrCat("p", i), 1}, "k");
    if (i % 10 == 0) AddKeys("other", i, i + 1);
  }
  ASSERT_OK(engine_->DeleteLog("k", 0).Wait());
  Checkpoint();
  ASSERT_GT(CountRows().keys, 2500);
  ASSERT_GT(CountRows().producer_pages, 50);
  LosePower();
  ASSERT_OK(Open());
  ASSERT_OK(engine_->CreateLog("k", {.index_keys = true}).Wait());
  EXPECT_EQ(LatestLsn("k", "4999"), 0);
  EXPECT_EQ(Must(engine_->GetProducer("k", "p199").Wait()).next_sequence, 1);

  Settle();
  Checkpoint();
  LosePower();
  ASSERT_OK(Open());
  EXPECT_EQ(CountRows().keys, 20);
  EXPECT_EQ(CountRows().producer_pages, 0);
  EXPECT_EQ(LatestLsn("other", "190"), 20);
}

TEST_P(KeysTest, ASmallDeleteLeavesTheLevelAndNoDeadRows) {
  Stop();
  tuning_.pages_swept_at_once = engine::Tuning().pages_swept_at_once;
  ASSERT_OK(Open());
  ASSERT_OK(engine_->CreateLog("k", {.index_keys = true}).Wait());
  AddKeys("k", 0, 3000);
  ASSERT_OK(engine_->DeleteLog("k", 0).Wait());
  EXPECT_EQ(CountRows().keys, 0);
  EXPECT_EQ(engine_->GetInfo().format_level, 1);
}

TEST_P(KeysTest, OneLogCannotUseUpTheKeysOfAnother) {
  Reopen({.keys = 250, .keys_per_log = 100});
  for (const char* log : {"a", "b"}) {
    ASSERT_OK(engine_->CreateLog(log, {.index_keys = true}).Wait());
    AddKeys(log, 0, 100);
    EXPECT_EQ(Append({{{"new", ""}}}, log), "limit_reached 100");
    AddKeys(log, 0, 100);
  }
  ASSERT_OK(engine_->CreateLog("c", {.index_keys = true}).Wait());
  AddKeys("c", 0, 50);
  EXPECT_EQ(Append({{{"new", ""}}}, "c"), "limit_reached 250");
  ASSERT_OK(engine_->DeleteLog("a", 0).Wait());
  AddKeys("c", 50, 100);
}

TEST_P(KeysTest, ProducersAreCountedByKindAndByLog) {
  Reopen({.producers = 4});
  const auto first_append = [&](const char* log, const std::string& producer) {
    return Append({{{"", ""}}, producer, 1}, log);
  };
  ASSERT_OK(engine_->CreateLog("b", {}).Wait());
  ASSERT_OK(engine_->CreateLog("c", {}).Wait());
  for (const std::string kind : {"~", ""}) {
    for (const char* log : {"log", "b"}) {
      EXPECT_TRUE(first_append(log, kind + "p").starts_with("stored"));
      EXPECT_TRUE(first_append(log, kind + "q").starts_with("stored"));
    }
    EXPECT_EQ(first_append("c", kind + "p"), "limit_reached 4");
    ASSERT_OK(engine_->DeleteProducer("b", kind + "p").Wait());
    EXPECT_EQ(first_append("log", kind + "r"), "limit_reached 2");
    EXPECT_TRUE(first_append("c", kind + "p").starts_with("stored"));
    Reopen({.producers = 4});
  }
}

TEST_P(KeysTest, TheJanitorForgetsAnyNumberOfTemporaryProducers) {
  for (int i = 0; i < 1500; ++i) {
    Append({{{"", ""}}, absl::StrCat("~", i), 1});
  }
  for (int second = 0; second < 340; ++second) {
    now_ += kNanosInSecond;
    core_->janitor().Step();
  }
  EXPECT_EQ(CountRows().producer_pages, 0);
}

TEST_P(KeysTest, LongKeysThatStartAlikeAreApartAfterARestart) {
  ASSERT_OK(engine_->CreateLog("k", {.index_keys = true}).Wait());
  std::vector<std::string> keys;
  for (const size_t size : {256, 257, 262, 263, 2000}) {
    for (const char last : {'a', 'b'}) {
      keys.push_back(std::string(size - 1, 'k') + last);
      Append({{{keys.back(), ""}}}, "k");
    }
  }
  Checkpoint();
  LosePower();
  ASSERT_OK(Open());
  for (size_t i = 0; i < keys.size(); ++i) {
    EXPECT_EQ(Must(engine_->GetLatest("k", keys[i], [](const auto&) {}).Wait()),
              i + 1);
  }
}

TEST_P(KeysTest, ALargeDeleteNeedsNoFreeBlock) {
  ASSERT_OK(engine_->CreateLog("k", {.index_keys = true}).Wait());
  AddKeys("k", 0, 3000);
  Checkpoint();
  medium_.SetFreeBytes(0);
  ASSERT_OK(engine_->DeleteLog("k", 0).Wait());
  EXPECT_GT(CountRows().keys, 2000);
}

FIRMLOG_ON_BOTH_MEDIA(KeysTest);

}  // namespace
}  // namespace firmlog::test
