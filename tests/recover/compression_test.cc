// Compressed segments: reading, damage, backups and copies.

#include <random>

#include "server/engine/snapshot/installer.h"
#include "server/engine/snapshot/snapshot.h"
#include "server/tools/rebuild.h"
#include "tests/recover/history_test.h"

namespace firmlog::test {
namespace {

class CompressionTest : public HistoryTest {
 protected:
  void Install(engine::Snapshot& snapshot, const std::string& directory) {
    engine::Installer installer(medium_, OptionsAt(directory), tuning_);
    for (engine::SnapshotDecoder decoder(installer); !snapshot.done();) {
      ASSERT_OK(decoder.Add(Must(snapshot.Next())));
    }
  }
};

TEST_P(CompressionTest, ReadsByLsnTimeAndKeyAreAsBefore) {
  ASSERT_OK(engine_->CreateLog("keyed", {.index_keys = true}).Wait());
  const int64_t start = now_;
  for (int i = 1; i <= 400; ++i) {
    now_ += 1000;
    FillKeyed(i, i);
  }
  const std::string records = Must(Records(*engine_));
  const LogInfo plain = Must(engine_->DescribeLog("keyed").Wait());
  EXPECT_EQ(plain.disk_bytes, plain.stored_bytes);
  Tend();
  Reopen();

  EXPECT_EQ(FilesEndingIn(".log").size(), 1);
  const LogInfo log = Must(engine_->DescribeLog("keyed").Wait());
  EXPECT_EQ(log.stored_bytes, plain.stored_bytes);
  EXPECT_LT(log.disk_bytes, log.stored_bytes / 2);
  EXPECT_EQ(Must(Records(*engine_)), records);
  for (uint64_t lsn = 1; lsn <= 400; ++lsn) {
    const std::vector<uint64_t> only = {lsn};
    ASSERT_EQ(Must(Lsns("keyed", {.from_lsn = lsn, .limit = 1})), only);
    ASSERT_EQ(Must(Lsns("keyed",
                        {.since_unix_nanos = start + 1000 * lsn, .limit = 1})),
              only);
  }
  EXPECT_EQ(Must(Lsns("keyed", {.key = "a"})).size(), 200);
  EXPECT_EQ(Scrub(), 0) << notices_;
}

TEST_P(CompressionTest, EveryKindOfRecordComesBackByteForByte) {
  options_.seal_rules = {{std::chrono::seconds(1)}};
  Reopen();
  ASSERT_OK(engine_->CreateLog("keyed", {.index_keys = true}).Wait());
  std::mt19937_64 random(1);
  for (int i = 0; i < 300; ++i) {
    AppendOp append{
        {{std::string(random() % 3 * 150, 'k'),
          std::string(random() % 3 * (random() % 1500), "a\n"[i % 2])}}};
    if (i % 3 == 0) append.records[0].writer_time = random() >> 2;
    now_ += static_cast<int64_t>(random() % 2 * 1'000'000);
    ASSERT_TRUE(
        Append(append, i % 5 < 2 ? "log" : "keyed").starts_with("stored"));
  }
  ASSERT_OK(core_->archive().Sync());
  const Image plain = ImageOf(medium_);
  Tend();

  EXPECT_TRUE(FilesEndingIn(".log").empty());
  const engine::ReadableArchive& archive = core_->archive();
  for (const engine::SegmentId& id : archive.catalog().LiveSegments()) {
    const std::string& expected = plain.at(archive.segments().PathOf(id));
    ASSERT_EQ(Must(archive.segments().Size(id)), expected.size());
    std::string found(expected.size(), '\0');
    ASSERT_TRUE(
        Must(engine::SegmentReader(archive.segments(), id).Read(0, found)));
    ASSERT_TRUE(found == expected);
  }
}

TEST_P(CompressionTest, WhatDoesNotShrinkStaysPlain) {
  std::mt19937 random(1);
  for (int i = 0; i < 40; ++i) {
    std::string body(500, '\0');
    std::ranges::generate(body, std::ref(random));
    ASSERT_TRUE(Append({{{"", body}}}).starts_with("stored"));
  }
  Tend();
  EXPECT_GT(FilesEndingIn(".log").size(), 2);
  EXPECT_TRUE(FilesEndingIn(".zst").empty());
}

TEST_P(CompressionTest, AgeSealsOnlyAFileThatIsLargeEnoughForItsRule) {
  options_.seal_rules = {{std::chrono::seconds(30), 2000},
                         {std::chrono::hours(1), 1000}};
  Reopen();
  Fill(1, 20);
  now_ += 3600 * kNanosInSecond;
  Fill(21, 50);
  Tend();
  EXPECT_TRUE(FilesEndingIn(".zst").empty());
  now_ += 3600 * kNanosInSecond;
  Tend();
  EXPECT_EQ(FilesEndingIn(".zst").size(), 1);
  Reopen();
  Fill(51, 150);
  Tend();
  EXPECT_EQ(FilesEndingIn(".zst").size(), 2);
  EXPECT_EQ(Must(Lsns("log", {})).size(), 150);
}

TEST_P(CompressionTest, ADamagedByteCostsAtMostItsChunkAndNeverGoesUnseen) {
  Fill(1, 260);
  Tend();
  const std::set<std::string> lines = Lines(Must(Records(*engine_)));
  Stop();
  const Image whole = ImageOf(medium_);
  const std::string path = FilesEndingIn(".zst").at(0);
  const size_t size = whole.at(path).size();
  const size_t table_end = engine::TableOfIntact(whole.at(path))->rows[0].place;
  for (size_t at = 0; at < size; at += 7) {
    SCOPED_TRACE(at);
    Image image = whole;
    image[path][at] ^= 0x10;
    pmem::SimulatedMedium medium(GetParam(), at);
    PutImage(medium, image);
    const tools::Report report = Must(Verify(medium));
    ASSERT_TRUE(report.damaged());
    const bool is_in_chunk = at >= table_end && at < size - (table_end - 60);
    ASSERT_EQ(report.record_count < 260, is_in_chunk);
    ASSERT_GT(report.record_count, 260 - 55);
    ASSERT_OK(tools::Repair(medium, options_, tuning_));
    ASSERT_FALSE(Must(Verify(medium)).damaged());
    const std::set<std::string> kept =
        Lines(Must(Records(*Must(OpenOn(medium, options_)))));
    ASSERT_EQ(kept.size(), report.record_count);
    ASSERT_TRUE(std::ranges::includes(lines, kept));
  }
}

TEST_P(CompressionTest, TheScrubAndReadersFindDamageAndAGapCompressesAgain) {
  Populate();
  Tend();
  const std::string path = FilesEndingIn(".zst").at(0);
  std::string contents = medium_.Contents(path);
  contents[engine::TableOfIntact(contents)->rows.back().place - 5] ^= 1;
  medium_.SetContents(path, contents);
  Reopen();
  EXPECT_EQ(Scrub(), 1);
  EXPECT_TRUE(
      FailsWith(Lsns("log", {}), Reason::kCorrupt, path + " is damaged"));
  Stop();
  RepairAndOpen();
  const std::string records = Must(Records(*engine_));
  Tend();
  EXPECT_OK(medium_.FileSize(path));
  EXPECT_EQ(Must(Records(*engine_)), records);
}

TEST_P(CompressionTest, ADamagedPlainFileIsLeftAsItIs) {
  Fill(1, 300);
  Checkpoint();
  Rot("/data/archive", Body(50));
  Tend();
  EXPECT_TRUE(FilesEndingIn(".zst").empty());
  EXPECT_EQ(core_->signals().health.corruptions.load(), 1);
  EXPECT_EQ(Must(Lsns("log", {.from_lsn = 51})).size(), 250);
}

TEST_P(CompressionTest, ASnapshotKeepsTheTrimmedRecordsThatItHasYetToSend) {
  Fill(1, 500);
  const std::string records = Must(Records(*engine_));
  auto snapshot = Must(engine_->TakeSnapshot());
  ASSERT_OK(engine_->Trim("log", 100, 0));
  Tend();
  EXPECT_EQ(FilesEndingIn(".zst").size(), 1);
  Install(*snapshot, "/copy");
  snapshot.reset();
  EXPECT_EQ(FilesEndingIn(".zst", "/copy").size(), 1);
  EXPECT_EQ(Must(Records(*Must(OpenOn(medium_, OptionsAt("/copy"))))), records);
  Tend();
  EXPECT_EQ(FilesEndingIn(".zst").size(), 2);
}

TEST_P(CompressionTest, ASnapshotEndsWhereItBeganThoughItsFileIsSealedLater) {
  Fill(1, 100);
  const std::string records = Must(Records(*engine_));
  auto snapshot = Must(engine_->TakeSnapshot());
  Fill(101, 300);
  Tend();
  ASSERT_EQ(FilesEndingIn(".zst").size(), 1);
  Install(*snapshot, "/copy");
  EXPECT_EQ(Must(Records(*Must(OpenOn(medium_, OptionsAt("/copy"))))), records);
}

TEST_P(CompressionTest, ABackupGoesOnFromAMemberThatCutsItsFilesElsewhere) {
  options_.compress = false;
  Fill(1, 50);
  Stop();
  const Image earlier = ImageOf(medium_);
  ASSERT_OK(Open());
  Fill(51, 100);
  ASSERT_OK(BackUp(medium_));
  Stop();

  LooseStore other(GetParam(), earlier);
  other.now = now_;
  other.options.seal_rules = {{std::chrono::hours(1)}};
  ASSERT_OK(other.Open());
  other.core->archive().writable_catalog().SealBy(now_ + 3600 * kNanosInSecond);
  for (int i = 51; i <= 120; ++i)
    ASSERT_OK(other.Append("log", {{{"", Body(i)}}}));
  std::swap(engine_, other.engine);
  EXPECT_TRUE(Must(BackUp(medium_)).damage.empty());
  EXPECT_EQ(FilesEndingIn(".log", "/backup").size(), 2);
  EXPECT_EQ(Must(RestoredRecords(medium_)), Must(Records(*engine_)));
  std::swap(engine_, other.engine);
}

TEST_P(CompressionTest, ABackupIsAsSmallAndSurvivesACrashAsItsFilesChangeForm) {
  Populate();
  ASSERT_OK(BackUp(medium_));
  const std::string before = Must(Records(*engine_));
  Fill(601, 900);
  ASSERT_OK(engine_->Trim("log", 500, 0));
  Tend();
  CrashBackupAtEveryStep(before, engine::Form::kStub);
  ASSERT_OK(BackUp(medium_));
  EXPECT_EQ(FilesEndingIn(".zst", "/backup").size(),
            FilesEndingIn(".zst").size());
  EXPECT_EQ(FilesEndingIn(".log", "/backup").size(),
            FilesEndingIn(".log").size());
}

TEST_P(CompressionTest, AReceiverThatKnowsOnlyPlainFilesGetsThose) {
  Populate();
  Tend();
  ASSERT_TRUE(Must(BackUp(medium_, engine::Form::kPlain)).damage.empty());
  EXPECT_TRUE(FilesEndingIn(".zst", "/backup").empty());
  EXPECT_EQ(Must(RestoredRecords(medium_)), Must(Records(*engine_)));
}

TEST_P(CompressionTest, ALostJournalIsReplacedFromCompressedFiles) {
  ASSERT_OK(engine_->CreateLog("keyed", {.index_keys = true}).Wait());
  FillKeyed(1, 400);
  const uint64_t id = Must(engine_->DescribeLog("keyed").Wait()).id;
  Tend();
  const std::string records = Must(Records(*engine_));
  Stop();
  options_.journal_dir = "/new";
  ASSERT_OK(tools::ReplaceJournal(medium_, options_, {{id, "keyed"}}, tuning_));
  ASSERT_OK(tools::Repair(medium_, options_, tuning_));
  ASSERT_OK(Open());
  EXPECT_EQ(Must(Records(*engine_)), records);
}

FIRMLOG_ON_BOTH_MEDIA(CompressionTest);

}  // namespace

}  // namespace firmlog::test
