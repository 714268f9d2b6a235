// Damage is reported with its place, and is never skipped or cut.

#include <random>

#include "absl/strings/match.h"
#include "tests/engine/simulated_store.h"

namespace firmlog::test {
namespace {

class DamageTest : public StoreTest {
 protected:
  absl::Status OpenAndExpectNoChange() {
    const Image before = ImageOf(medium_);
    absl::Status status = Open();
    EXPECT_TRUE(before == ImageOf(medium_));
    return status;
  }
  // Leaves them in the journal alone.
  void CommitAndLosePower(int count) {
    core_->SetPump([this] { core_->sequencer().Step(); });
    Fill(1, count);
    LosePower();
  }
};

TEST_P(DamageTest, AFlippedBitInTheArchiveNamesItsRangeAndKeepsTheRest) {
  Fill(1, 1000);
  Stop();
  Rot("/data/archive", Body(500));
  ASSERT_OK(Open());
  std::vector<uint64_t> lsns;
  const absl::Status status = Read({}, lsns);
  ASSERT_TRUE(FailsWith(status, Reason::kCorrupt, "\"log\""));
  EXPECT_EQ(lsns.size(), 499);
  const ErrorDetail detail = DetailOf(status);
  EXPECT_EQ(detail.actual, 500);
  ASSERT_GT(detail.actual_end, 500);
  EXPECT_LT(detail.actual_end, 600);

  lsns.clear();
  ASSERT_OK(Read({.from_lsn = detail.actual_end}, lsns));
  EXPECT_EQ(lsns.size(), 1001 - detail.actual_end);
  EXPECT_TRUE(Append({{{"", "more"}}}).starts_with("stored 1001"));
}

TEST_P(DamageTest, AFlippedBitInsideTheJournalIsNotATornTail) {
  CommitAndLosePower(4);
  Rot("/data/journal", Body(2));
  const absl::Status status = OpenAndExpectNoChange();
  ASSERT_TRUE(FailsWith(status, Reason::kCorrupt, "\"log\""));
  EXPECT_EQ(DetailOf(status).actual, 2);
  EXPECT_EQ(DetailOf(status).actual_end, 3);
}

TEST_P(DamageTest, ADamagedLastEntryIsReportedOnceTheArchiveHasIt) {
  Fill(1, 2);
  ASSERT_OK(core_->archive().Sync());
  LosePower();
  Rot("/data/journal", Body(2));
  EXPECT_TRUE(FailsWith(OpenAndExpectNoChange(), Reason::kCorrupt,
                        "the journal is damaged at its end"));
}

TEST_P(DamageTest, AnOldControlFileIsRefused) {
  Stop();
  const std::string old = medium_.Contents("/data/journal/control");
  ASSERT_OK(Open());
  CommitAndLosePower(2);
  medium_.SetContents("/data/journal/control", old);
  EXPECT_TRUE(FailsWith(OpenAndExpectNoChange(), Reason::kCorrupt, "older"));
}

TEST_P(DamageTest, EachFileMissingOrCutShortIsRefused) {
  Fill(1, 600);
  Stop();
  const Image intact = ImageOf(medium_);
  ASSERT_GT(Files("/data/archive").size(), 2);
  for (const auto& [path, contents] : intact) {
    SCOPED_TRACE(path);
    medium_.SetContents(path, contents.substr(0, contents.size() / 2));
    ASSERT_FALSE(OpenAndExpectNoChange().ok());
    ASSERT_OK(medium_.Remove(path));
    ASSERT_FALSE(OpenAndExpectNoChange().ok());
    PutImage(medium_, intact);
  }
  EXPECT_OK(Open());
}

TEST_P(DamageTest, AnyFlippedBitGivesTheRightDataOrAReport) {
  ASSERT_OK(engine_->CreateLog("keyed", {.index_keys = true}));
  for (uint64_t i = 1; i <= 100; ++i) {
    Append({{{i % 2 == 0 ? "a" : "b", std::string(i, 'x')}}, "p", i}, "keyed");
  }
  Fill(1, 100);
  ASSERT_OK(engine_->SetCursor("log", "c", {.next_lsn = 50}));
  const std::string expected = Must(Dump(*engine_));
  Stop();
  const Image intact = ImageOf(medium_);

  std::mt19937_64 random(1);
  int reports = 0;
  for (auto [path, contents] : intact) {
    for (int round = 0; round < 150; ++round) {
      size_t at = random() % contents.size();
      // Most of a file is zeros.
      if (round % 4 != 0) at = contents.find_last_not_of('\0', at);
      const auto bit = static_cast<char>(1 << random() % 8);
      contents[at] = static_cast<char>(contents[at] ^ bit);
      medium_.SetContents(path, contents);
      contents[at] = static_cast<char>(contents[at] ^ bit);

      absl::Status status = Open();
      if (status.ok()) {
        const auto found = Dump(*engine_);
        status = found.status();
        ASSERT_EQ(found.value_or(expected), expected) << path << " " << at;
      }
      if (!status.ok()) {
        ASSERT_TRUE(absl::IsDataLoss(status) ||
                    absl::StrContains(status.message(), "header is damaged"))
            << path << " " << status;
        ++reports;
      }
      Stop();
      PutImage(medium_, intact);
    }
  }
  EXPECT_GT(reports, 300);
}

FIRMLOG_ON_BOTH_MEDIA(DamageTest);

}  // namespace
}  // namespace firmlog::test
