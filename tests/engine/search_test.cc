// Searches and reverse reads, step by step: their cost, trims and damage.

#include <algorithm>
#include <memory>
#include <random>
#include <vector>

#include "tests/engine/simulated_store.h"

namespace firmlog::test {
namespace {

// The parameter is the medium's unit.
class SearchTest : public StoreTest {
 protected:
  using LsnList = std::vector<uint64_t>;

  static std::vector<Filter> Grep(const std::string& regex) {
    return {{.value = regex}};
  }
  static LsnList Falling(uint64_t from, uint64_t to, uint64_t step = 1) {
    LsnList lsns;
    for (; from >= to + step; from -= step) lsns.push_back(from);
    lsns.push_back(from);
    return lsns;
  }

  // Every tenth record has the key "k".
  void FillKeyed(int count, bool indexed) {
    ASSERT_OK(engine_->DeleteLog("log", 0).Wait());
    ASSERT_OK(engine_->CreateLog("log", {.index_keys = indexed}).Wait());
    for (int number = 1; number <= count;) {
      AppendOp batch;
      for (int i = 0; i < 10; ++i, ++number) {
        batch.records.push_back({number % 10 == 0 ? "k" : "", Body(number)});
      }
      now_ += 1;
      ASSERT_TRUE(Append(batch).starts_with("stored"));
    }
    Checkpoint();
  }
  std::unique_ptr<engine::Reader> NewReader(const ReadOptions& options) {
    return Must(engine_->NewReader("log", options).Wait());
  }
  // To its end, in small steps of which some are cut short.
  absl::Status Drain(engine::Reader& reader, LsnList& lsns) {
    const auto take = [&](const engine::StoredRecord& stored) {
      if (random_() % 5 == 0) return false;
      EXPECT_EQ(stored.record.body, Body(stored.lsn));
      lsns.push_back(stored.lsn);
      return true;
    };
    for (engine::ReadProgress progress; !progress.finished;) {
      FIRMLOG_ASSIGN_OR_RETURN(progress,
                               reader.Offer(1 + random_() % 2000, take));
    }
    return absl::OkStatus();
  }
  LsnList Found(const ReadOptions& options) {
    LsnList lsns;
    EXPECT_OK(Drain(*NewReader(options), lsns));
    return lsns;
  }
  // What it gives when it goes on past each range that it says is corrupt.
  LsnList FoundAroundDamage(ReadOptions options, int& failures) {
    LsnList lsns;
    for (;; ++failures) {
      const absl::Status status = Drain(*NewReader(options), lsns);
      if (!HasReason(status, Reason::kCorrupt)) {
        EXPECT_OK(status);
        return lsns;
      }
      if (options.reverse) options.end_lsn = DetailOf(status).actual;
      if (!options.reverse) options.from_lsn = DetailOf(status).actual_end;
    }
  }
  uint64_t BytesSearchedBy(const ReadOptions& options, size_t matches) {
    const auto& bytes = core_->signals().measurements.searched_bytes;
    const uint64_t before = bytes;
    EXPECT_EQ(Found(options).size(), matches);
    return bytes - before;
  }

  std::mt19937 random_{1};
};

TEST_P(SearchTest, StepsOfAnySizeGiveEachMatchOnce) {
  for (const bool indexed : {false, true}) {
    FillKeyed(1000, indexed);
    EXPECT_EQ(Found({.reverse = true}), Falling(1000, 1));
    EXPECT_EQ(
        Found({.from_lsn = 15, .key = "k", .end_lsn = 990, .reverse = true}),
        Falling(980, 20, 10));
    EXPECT_EQ(Found({.key = "k", .filters = Grep(" 5.*"), .reverse = true}),
              (LsnList{590, 580, 570, 560, 550, 540, 530, 520, 510, 500, 50}));
    EXPECT_EQ(Found({.last = 3, .key = "k", .filters = Grep(" 5")}),
              (LsnList{570, 580, 590}));
    LsnList sevens = Found({.filters = Grep("7>")});
    std::ranges::reverse(sevens);
    EXPECT_EQ(sevens, Falling(997, 7, 10));
  }
}

TEST_P(SearchTest, TheLastMatchesCostAsMuchAsTheyAreFarBack) {
  FillKeyed(5000, /*indexed=*/true);
  const uint64_t all = BytesSearchedBy({.filters = Grep("none")}, 0);
  EXPECT_EQ(all, Describe().stored_bytes);
  EXPECT_LT(
      BytesSearchedBy({.limit = 2, .filters = Grep("9>"), .reverse = true}, 2),
      all / 10);
  EXPECT_LT(BytesSearchedBy({.last = 2, .filters = Grep("9>")}, 2), all / 10);
  EXPECT_GE(BytesSearchedBy({.last = 1, .filters = Grep(" 1>")}, 1), all);
  // A key's links are followed instead.
  const Filter key = {.test = Filter::Test::kKey, .value = "k"};
  EXPECT_EQ(BytesSearchedBy({.filters = {key}, .reverse = true}, 500), 0);
}

TEST_P(SearchTest, ATrimEndsAReverseReadButFailsOneWithAStart) {
  for (const bool indexed : {false, true}) {
    FillKeyed(1000, indexed);
    const auto whole = NewReader({.key = "k", .reverse = true});
    const auto part = NewReader({.from_lsn = 5, .key = "k", .reverse = true});
    ASSERT_OK(engine_->Trim("log", 700, 0));
    Checkpoint();
    LsnList lsns;
    EXPECT_OK(Drain(*whole, lsns));
    EXPECT_EQ(std::exchange(lsns, {}), Falling(1000, 700, 10));
    EXPECT_TRUE(FailsWith(Drain(*part, lsns), Reason::kTrimmed, "700"));
    EXPECT_EQ(lsns, Falling(1000, 700, 10));
  }
}

TEST_P(SearchTest, DamageIsReportedInEitherDirectionWhetherOrNotItMatched) {
  for (const bool indexed : {false, true}) {
    FillKeyed(1000, indexed);
    for (const int lsn : {1, 500, 503, 1000}) Rot("/data/archive", Body(lsn));
    int failures = 0;
    LsnList readable = FoundAroundDamage({}, failures);
    ASSERT_EQ(std::exchange(failures, 0), 4);
    std::ranges::reverse(readable);
    EXPECT_EQ(FoundAroundDamage({.reverse = true}, failures), readable);
    EXPECT_EQ(std::exchange(failures, 0), 4);
    for (const bool reverse : {false, true}) {
      EXPECT_EQ(FoundAroundDamage(
                    {.filters = Grep(" 501>"), .reverse = reverse}, failures),
                LsnList{501});
      EXPECT_EQ(std::exchange(failures, 0), 4);
    }
    std::erase_if(readable, [](uint64_t lsn) { return lsn % 10 != 0; });
    EXPECT_EQ(FoundAroundDamage({.key = "k", .reverse = true}, failures),
              readable);
    EXPECT_GE(failures, 2);
    // A read that does not reach it is not troubled.
    EXPECT_EQ(Found({.from_lsn = 504, .end_lsn = 1000, .reverse = true}),
              Falling(999, 504));
  }
}

TEST_P(SearchTest, AReverseReadGoesOnPastAMissingFile) {
  FillKeyed(3000, /*indexed=*/false);
  const std::vector<std::string> files = Files("/data/archive");
  ASSERT_GE(files.size(), 3);
  medium_.SetContents(files[files.size() / 2], "");
  int failures = 0;
  LsnList readable = FoundAroundDamage({}, failures);
  ASSERT_LT(readable.size(), 3000);
  std::ranges::reverse(readable);
  EXPECT_EQ(FoundAroundDamage({.reverse = true}, failures), readable);
}

TEST_P(SearchTest, ADearExpressionTakesManyStepsThatEachMakeProgress) {
  constexpr int kRecords = 40;
  for (int i = 0; i < kRecords; ++i) {
    std::string noise(2000, 'a');
    for (char& letter : noise) letter += random_() % 2;
    ASSERT_TRUE(Append({{{"", noise}}}).starts_with("stored"));
  }
  for (const bool reverse : {false, true}) {
    // It has too many states for RE2 to keep them, and no literal of use.
    const auto reader =
        NewReader({.filters = Grep("a[ab]{900}[^ab]"), .reverse = reverse});
    int steps = 0;
    for (engine::ReadProgress progress; !progress.finished; ++steps) {
      progress = Must(reader->Read(1 << 20, [](const auto&) { FAIL(); }));
      EXPECT_TRUE(progress.scanned_records != 0 || progress.finished);
    }
    EXPECT_GT(steps, 2);
  }
}

FIRMLOG_ON_BOTH_MEDIA(SearchTest);

}  // namespace
}  // namespace firmlog::test
