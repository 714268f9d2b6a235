// Damage is reported with its place, and is never skipped or cut.

#include <functional>
#include <numeric>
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
  // The LSNs of "log" that can be read. An error must name each of the others.
  std::vector<uint64_t> Readable() {
    std::vector<uint64_t> lsns;
    for (uint64_t from = Describe().first_lsn; from != 0;) {
      const size_t before = lsns.size();
      const absl::Status status = Read({.from_lsn = from}, lsns);
      if (status.ok()) break;
      EXPECT_TRUE(FailsWith(status, Reason::kCorrupt, "\"log\""));
      EXPECT_EQ(DetailOf(status).actual, from + lsns.size() - before);
      from = DetailOf(status).actual_end;
    }
    return lsns;
  }
  static std::vector<uint64_t> Range(uint64_t first, uint64_t last) {
    std::vector<uint64_t> lsns(last + 1 - first);
    std::iota(lsns.begin(), lsns.end(), first);
    return lsns;
  }
  void ExpectAllFrom(uint64_t first, uint64_t last) {
    std::vector<uint64_t> lsns;
    EXPECT_OK(Read({.from_lsn = first}, lsns));
    EXPECT_EQ(lsns, Range(first, last));
  }
  void FillOther() {
    ASSERT_OK(engine_->CreateLog("other", {}).Wait());
    ASSERT_TRUE(Append({{{"", "kept"}}}, "other").starts_with("stored 1"));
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

TEST_P(DamageTest, ADamagedByteOfASegmentCostsAtMostOneRecordOfItsBatch) {
  ASSERT_OK(engine_->DeleteLog("log", 0).Wait());
  ASSERT_OK(engine_->CreateLog("log", {.index_keys = true}).Wait());
  constexpr size_t kRecords = 12;
  AppendOp batch;
  for (size_t i = 0; i < kRecords; ++i) {
    batch.records.push_back(
        {i % 3 == 0 ? "key" : "", std::string(i * 30, 'x')});
  }
  Append(batch);
  Checkpoint();
  const std::string path = Files("/data/archive")[0];
  const std::string intact = medium_.Contents(path);
  ASSERT_GT(intact.size(), 2 * tuning_.archive_block_bytes);

  size_t lost = 0;
  for (size_t at = 0; at < intact.size(); ++at) {
    std::string contents = intact;
    contents[at] = static_cast<char>(contents[at] ^ 1 << at % 7);
    medium_.SetContents(path, std::move(contents));
    const size_t readable = Readable().size();
    ASSERT_GE(readable, kRecords - 1) << at;
    lost += kRecords - readable;
  }
  // Each byte of a frame was noticed, and those of the stamps cost nothing.
  EXPECT_EQ(lost, Describe().stored_bytes);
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

TEST_P(DamageTest, EachFileMissingOrCutShortIsRefusedOrCostsOnlyItsRecords) {
  Fill(1, 600);
  Stop();
  const Image intact = ImageOf(medium_);
  ASSERT_GT(Files("/data/archive").size(), 2);
  for (const auto& [path, contents] : intact) {
    if (path.starts_with("/data/watermark")) continue;  // It holds no data.
    SCOPED_TRACE(path);
    for (const bool missing : {false, true}) {
      medium_.SetContents(path, contents.substr(0, contents.size() / 2));
      if (missing) {
        ASSERT_OK(medium_.Remove(path));
      }
      if (path.starts_with("/data/archive")) {
        ASSERT_OK(Open());
        EXPECT_EQ(core_->signals().health.corruptions.load(), 1);
        Fill(601, 610);
        Stop();
        ASSERT_OK(Open());
        ExpectAllFrom(601, 610);
        const size_t count = Readable().size();
        EXPECT_LT(count, 610);
        EXPECT_GT(count, 350);
        Stop();
      } else {
        ASSERT_FALSE(OpenAndExpectNoChange().ok());
      }
      PutImage(medium_, intact);
    }
  }
  EXPECT_OK(Open());
}

TEST_P(DamageTest, AnArchiveThatIsMissingAltogetherIsRefused) {
  Fill(1, 600);
  Stop();
  for (const std::string& path : Files("/data/archive")) {
    ASSERT_OK(medium_.Remove(path));
  }
  EXPECT_TRUE(FailsWith(OpenAndExpectNoChange(), Reason::kCorrupt, "mounted"));
}

constexpr char kFirstFile[] = "/data/archive/1-1-0.log";

TEST_P(DamageTest, NoRecordGoesIntoAFileThatWasTakenAway) {
  const std::vector<std::function<void()>> harms = {
      [this] { ASSERT_OK(medium_.Remove(kFirstFile)); },
      [this] { medium_.SetContents(kFirstFile, ""); },
      [this] {
        medium_.SetContents(kFirstFile,
                            medium_.Contents(kFirstFile).substr(0, 100));
      },
      [this] {
        ASSERT_OK(medium_.Remove(kFirstFile));
        ASSERT_OK(medium_.OpenFile(kFirstFile, pmem::OpenMode::kCreate));
        medium_.SetContents(kFirstFile, std::string(50000, 'x'));
      }};
  FillOther();
  Stop();
  const Image fresh = ImageOf(medium_);
  for (size_t trial = 0; trial < 4 * harms.size(); ++trial) {
    SCOPED_TRACE(trial);
    const bool busy = trial % 2 == 0;
    const bool crash = trial / 2 % 2 == 0;
    ASSERT_OK(Open());
    Fill(1, 20);
    Checkpoint();
    // The file is then open, and more waits for it.
    const int last = busy ? 90 : 20;
    Fill(21, last);
    harms[trial / 4]();
    Fill(last + 1, last + 70);
    ExpectAllFrom(last + 1, last + 70);
    EXPECT_GT(core_->signals().health.corruptions.load(), 0);
    if (trial % 3 != 0) Checkpoint();
    ASSERT_OK(core_->signals().health.failure());
    crash ? LosePower() : Stop();

    ASSERT_OK(Open());
    ExpectAllFrom(last + 1, last + 70);
    EXPECT_GE(Readable().size(), 70);
    EXPECT_TRUE(Append({{{"", "more"}}}, "other").starts_with("stored 2"));
    ASSERT_OK(engine_->Trim("log", last + 1, 0));
    Stop();
    ASSERT_OK(Open());
    EXPECT_EQ(Readable(), Range(last + 1, last + 70));
    EXPECT_EQ(core_->signals().health.corruptions.load(), 0);
    Stop();
    PutImage(medium_, fresh);
  }
}

TEST_P(DamageTest, AQuietLogsLostFileIsToldOnceAndCanBePutBack) {
  ASSERT_OK(engine_->DeleteLog("log", 0).Wait());
  ASSERT_OK(engine_->CreateLog("log", {.index_keys = true}).Wait());
  const auto append = [this](int count) {
    AppendOp batch;
    for (int i = 0; i < count; ++i) {
      batch.records.push_back(
          {i % 3 == 0 ? "" : "key", std::string(i * 10, 'x')});
    }
    Append(batch);
  };
  append(10);
  Checkpoint();
  const std::string path = Files("/data/archive")[0];
  const std::string saved = medium_.Contents(path);
  append(11);
  const std::string expected = Must(Dump(*engine_));
  ASSERT_OK(medium_.Remove(path));
  for (int i = 0; i < 3; ++i) core_->archive().Patrol();
  EXPECT_EQ(core_->signals().health.corruptions.load(), 1);
  EXPECT_EQ(Readable(), Range(11, 21));
  Stop();
  medium_.SetContents(path, saved);
  ASSERT_OK(Open());
  EXPECT_EQ(Must(Dump(*engine_)), expected);
}

TEST_P(DamageTest, AFileThatWentUnderTheDaemonIsNoMissingMount) {
  Fill(1, 20);
  Checkpoint();
  ASSERT_OK(medium_.Remove(kFirstFile));
  Stop();
  ASSERT_OK(Open());
  Fill(21, 22);
  EXPECT_EQ(Readable(), Range(21, 22));
}

TEST_P(DamageTest, AnotherFileInAnArchiveFilesPlaceIsNoLostJournal) {
  Fill(1, 20);
  FillOther();
  Stop();
  medium_.SetContents(kFirstFile, std::string(50000, 'x'));
  ASSERT_OK(Open());
  EXPECT_EQ(core_->signals().health.corruptions.load(), 1);
  Fill(21, 22);
  Stop();
  ASSERT_OK(Open());
  EXPECT_EQ(Readable(), Range(21, 22));
}

TEST_P(DamageTest, ABadSectorAtAFilesEndCostsItsRecordsAndStopsNoAppend) {
  Fill(1, 190);
  Stop();
  ASSERT_EQ(Files("/data/archive").size(), 1);
  medium_.MakeUnreadable(kFirstFile, pmem::kBlockBytes);
  ASSERT_OK(Open());
  Fill(191, 200);
  Stop();
  ASSERT_OK(Open());
  ExpectAllFrom(191, 200);
  std::vector<uint64_t> lsns;
  const absl::Status status = Read({}, lsns);
  ASSERT_TRUE(FailsWith(status, Reason::kCorrupt, "a bad sector"));
  const std::string intact =
      medium_.Contents(kFirstFile).substr(0, pmem::kBlockBytes);
  EXPECT_FALSE(absl::StrContains(intact, Body(DetailOf(status).actual)));
  EXPECT_EQ(lsns, Range(1, DetailOf(status).actual - 1));
  EXPECT_EQ(DetailOf(status).actual_end, 191);
}

TEST_P(DamageTest, AFailedWritebackInAnyOfManyFilesStopsTheCheckpoint) {
  for (int i = 0; i < 9; ++i) {
    ASSERT_OK(engine_->CreateLog(absl::StrCat("log", i), {}).Wait());
  }
  Checkpoint();
  for (int failing = 2; failing <= 10; ++failing) {
    medium_.SetHook([&](Op op, const std::string& path) {
      if (op == Op::kWrite &&
          path.starts_with(absl::StrCat("/data/archive/", failing, "-"))) {
        medium_.FailWriteback(path);
      }
      return Verdict::kProceed;
    });
    for (int i = 0; i < 9; ++i) Append({{{"", "x"}}}, absl::StrCat("log", i));
    EXPECT_TRUE(absl::IsInternal(core_->archive().Sync())) << failing;
    EXPECT_TRUE(core_->signals().health.failed());
    medium_.SetHook(nullptr);
    LosePower();
    ASSERT_OK(Open());
    Checkpoint();
  }
}

TEST_P(DamageTest, AnyFlippedBitGivesTheRightDataOrAReport) {
  ASSERT_OK(engine_->CreateLog("keyed", {.index_keys = true}).Wait());
  for (uint64_t i = 1; i <= 100; ++i) {
    Append({{{i % 2 == 0 ? "a" : "b", std::string(i, 'x')}}, "p", i}, "keyed");
  }
  Fill(1, 100);
  ASSERT_OK(engine_->SetCursor("log", "c", {.next_lsn = 50}).Wait());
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
