// Segments in a bucket: whose they are, when they go, and what a fault costs.

#include <gmock/gmock.h>

#include "common/long_waits.h"
#include "tests/recover/history_test.h"

namespace firmlog::test {
namespace {

class TierTest : public HistoryTest {
 protected:
  using Answer = SimulatedBucket::Verdict;
  using Call = SimulatedBucket::Call;

  TierTest() { options_.tier = bucket_.Options(); }

  void Answers(Call to, Answer answer) {
    bucket_.hook = [=](Call call) {
      return call == to ? answer : Answer::kProceed;
    };
  }
  bool IsFailing() const {
    return core_->signals().measurements.tier_failing.get() != 0;
  }
  std::string& FirstObject() { return bucket_.objects.begin()->second; }
};

TEST_P(TierTest, ReadersSeeNoDifferenceAndASeekFetchesOneChunk) {
  Populate();
  Fill(601, 2000);
  const std::string records = Must(Records(*engine_));
  Tend();
  Reopen();
  EXPECT_TRUE(FilesEndingIn(".zst").empty());
  EXPECT_EQ(FilesEndingIn(".tier").size(), bucket_.objects.size());
  EXPECT_LT(Describe().disk_bytes, tuning_.segment_bytes);
  uint64_t bytes = 0;
  for (const auto& [name, object] : bucket_.objects) bytes += object.size();
  EXPECT_EQ(Describe().tiered_bytes, bytes);

  bucket_.gets = 0;
  const auto reader =
      Must(engine_->NewReader("log", {.from_lsn = 1000}).Wait());
  EXPECT_LE(bucket_.gets, 2);
  EXPECT_EQ(Must(Records(*engine_)), records);
  EXPECT_EQ(Scrub(), 0) << notices_;
}

TEST_P(TierTest, ALocalCopyGoesByAgeOrWhenTheDiskNeedsRoom) {
  options_.tier.keep_local = std::chrono::hours(1);
  Reopen();
  Fill(1, 500);
  Tend();
  EXPECT_EQ(FilesEndingIn(".zst").size(), 2);
  now_ += 3600 * kNanosInSecond;
  Fill(501, 900);
  Tend();
  EXPECT_EQ(FilesEndingIn(".zst").size(), 2);
  EXPECT_EQ(FilesEndingIn(".tier").size(), 4);
  medium_.SetFreeBytes(2 * tuning_.geometry->total_bytes());
  Tend();
  EXPECT_TRUE(FilesEndingIn(".zst").empty());
}

TEST_P(TierTest, NothingIsDroppedWhileTheBucketFailsOrLies) {
  for (const Answer answer :
       {Answer::kFailBefore, Answer::kFailAfter, Answer::kIgnore}) {
    Answers(Call::kPut, answer);
    Fill(1, 300);
    Tend();
    EXPECT_EQ(IsFailing(), answer != Answer::kFailAfter);
    EXPECT_EQ(FilesEndingIn(".zst").empty(), answer == Answer::kFailAfter);
    Answers(Call::kPut, Answer::kProceed);
    Tend();
    EXPECT_FALSE(IsFailing());
    EXPECT_TRUE(FilesEndingIn(".zst").empty());
  }
  EXPECT_EQ(Must(Lsns("log", {})).size(), 900);
}

TEST_P(TierTest, AnObjectThatWasAlteredIsUploadedAgainBeforeItsCopyGoes) {
  options_.tier.keep_local = std::chrono::hours(1);
  Reopen();
  Fill(1, 300);
  Tend();
  FirstObject()[FirstObject().size() / 2] ^= 1;
  now_ += 3600 * kNanosInSecond;
  Tend();
  Reopen();
  EXPECT_TRUE(FilesEndingIn(".zst").empty());
  EXPECT_EQ(Must(Lsns("log", {})).size(), 300);
}

TEST_P(TierTest, ABucketThatIsDownIsNeverTakenForDamage) {
  Fill(1, 300);
  Tend();
  Reopen();
  bucket_.hook = [](Call) { return Answer::kFailBefore; };
  EXPECT_TRUE(FailsWith(Lsns("log", {}), Reason::kUnavailable, "bucket"));
  EXPECT_EQ(Must(Lsns("log", {.from_lsn = 290})).size(), 11);
  EXPECT_EQ(Scrub(), 0);
  Tend();
  EXPECT_TRUE(IsFailing());
  Stop();
  const Image image = ImageOf(medium_);
  EXPECT_TRUE(FailsWith(Verify(medium_), Reason::kUnavailable));
  EXPECT_TRUE(FailsWith(tools::Repair(medium_, options_, tuning_),
                        Reason::kUnavailable));
  EXPECT_TRUE(ImageOf(medium_) == image);
}

TEST_P(TierTest, AMissingOrAlteredObjectIsCorruptAndCanBeGivenUp) {
  Fill(1, 700);
  Tend();
  const std::set<std::string> lines = Lines(Must(Records(*engine_)));
  Reopen();
  FirstObject()[FirstObject().size() / 2] ^= 1;
  bucket_.objects.erase(std::prev(bucket_.objects.end()));
  EXPECT_TRUE(FailsWith(Lsns("log", {}), Reason::kCorrupt, "is altered"));
  EXPECT_TRUE(FailsWith(Lsns("log", {.from_lsn = 300}), Reason::kCorrupt,
                        "is missing"));
  EXPECT_EQ(Scrub(), 2) << notices_;
  Stop();
  const tools::Report report = Must(Verify(medium_));
  RepairAndOpen();
  Tend();
  Reopen();
  const std::set<std::string> kept = Lines(Must(Records(*engine_)));
  EXPECT_EQ(kept.size(), report.record_count);
  EXPECT_GT(kept.size(), 700 - 220 - 55);
  EXPECT_TRUE(std::ranges::includes(lines, kept));
  EXPECT_EQ(Scrub(), 0);
}

TEST_P(TierTest, AThreadThatMayNotWaitHasTheChunkFetchedForIt) {
  Fill(1, 300);
  Tend();
  Reopen();
  bucket_.gets = 0;
  const NoLongWaits impatient;
  absl::Status status = Lsns("log", {}).status();
  EXPECT_EQ(bucket_.gets, 0);
  while (engine::IsBeingFetched(status)) {
    EXPECT_TRUE(core_->archive().segments().cold()->FetchWanted());
    status = Lsns("log", {}).status();
  }
  EXPECT_OK(status);
}

TEST_P(TierTest, ObjectsGoSomeTimeAfterTheirRecordsEvenAcrossRestarts) {
  options_.tier.delete_after = std::chrono::hours(1);
  Reopen();
  ASSERT_OK(engine_->CreateLog("keyed", {.index_keys = true}).Wait());
  FillKeyed(1, 500);
  Fill(1, 1500);
  Tend();
  const auto objects = bucket_.objects;
  const std::string foreign = objects.begin()->first + ".copy";
  bucket_.objects[foreign] = "another's";
  ASSERT_OK(engine_->Trim("log", 1000, 0));
  ASSERT_OK(engine_->DeleteLog("keyed", 0).Wait());
  for (int i = 0; i < 3; ++i) {
    Tend();
    EXPECT_TRUE(std::ranges::includes(bucket_.objects, objects));
    now_ += 1200 * kNanosInSecond;
    Reopen();
  }
  Tend();  // The claim's last holder may yet object.
  Tend();
  EXPECT_EQ(bucket_.objects.size(), FilesEndingIn(".tier").size() + 1);
  EXPECT_TRUE(bucket_.objects.contains(foreign));
  EXPECT_EQ(Must(Lsns("log", {})).size(), 501);
}

TEST_P(TierTest, UploadsGoOnWithoutTheRightToDelete) {
  Answers(Call::kDelete, Answer::kFailBefore);
  Fill(1, 300);
  Tend();
  ASSERT_OK(engine_->Trim("log", 290, 0));
  Tend();
  Fill(301, 900);
  Tend();
  EXPECT_TRUE(IsFailing());
  EXPECT_TRUE(FilesEndingIn(".zst").empty());
}

TEST_P(TierTest, ACrashAtAnyStepLosesNothingAndLeavesNothingBehind) {
  Fill(1, 500);
  const std::string records = Must(Records(*engine_));
  Stop();
  const Image image = ImageOf(medium_);
  for (int count = 1, crashed = 1; crashed != 0; ++count) {
    SCOPED_TRACE(count);
    bucket_.claims.clear();  // Or it would know itself for an old image.
    LooseStore store(GetParam(), image);
    store.options.compress = true;
    store.options.tier = options_.tier;
    bucket_.hook = [&](Call) {
      return store.medium.crashed() ? Answer::kFailBefore : Answer::kProceed;
    };
    ASSERT_OK(store.Open());
    int left = count;
    store.medium.SetHook([&](Op op, const std::string&) {
      return op != Op::kRead && --left == 0 ? Verdict::kCrash
                                            : Verdict::kProceed;
    });
    Tend(*store.core, store.now);
    crashed = store.medium.crashed();
    store.medium.SetHook(nullptr);
    store.LosePower();
    ASSERT_OK(store.Open());
    ASSERT_EQ(Must(Records(*store.engine)), records);
    ASSERT_OK(store.engine->Trim("log", 501, 0));
    Tend(*store.core, store.now);
    ASSERT_TRUE(bucket_.objects.empty());
    ASSERT_TRUE(Must(store.medium.List("/data/archive")).empty());
  }
}

TEST_P(TierTest, AStoreAndItsRestoredCopyLeaveEachOthersObjectsAlone) {
  Fill(1, 900);
  Tend();
  const std::string records = Must(Records(*engine_));
  const auto originals = bucket_.objects;
  bucket_.gets = 0;
  const tools::BackupResult backup = Must(BackUp(medium_));
  EXPECT_GT(backup.bucket_bytes, backup.stored_bytes - tuning_.segment_bytes);
  EXPECT_EQ(backup.buckets.size(), 1);
  ASSERT_OK(RestoreTo(medium_, "/first"));
  ASSERT_OK(RestoreTo(medium_, "/second"));
  EXPECT_EQ(bucket_.gets, 0);

  const auto with_copy = [&](const std::string& directory, const auto& use) {
    auto core =
        Must(engine::Core::Open(medium_, OptionsAt(directory), tuning_));
    engine::Core& tended = *core;
    engine::Engine engine(std::move(core));
    use(engine);
    Tend(tended, now_);
  };
  with_copy("/first",
            [](auto& engine) { ASSERT_OK(engine.DeleteLog("log", 0).Wait()); });
  EXPECT_TRUE(bucket_.objects == originals);
  with_copy("/second", [](auto&) {});
  ASSERT_OK(engine_->DeleteLog("log", 0).Wait());
  Tend();
  EXPECT_EQ(bucket_.objects.size(), originals.size());
  with_copy("/second", [&](auto& engine) {
    EXPECT_EQ(Must(Records(engine)), records);
    ASSERT_OK(engine.Trim("log", 901, 0));
  });
  EXPECT_TRUE(bucket_.objects.empty());
}

TEST_P(TierTest, ABackupCanTakeEverythingLater) {
  Populate();
  ASSERT_OK(BackUp(medium_));
  const std::string before = Must(Records(*engine_));
  Fill(601, 1100);
  Tend();
  CrashBackupAtEveryStep(before, engine::Form::kStub);
  EXPECT_GT(Must(BackUp(medium_)).bucket_bytes, 0);
  const std::string records = Must(Records(*engine_));
  CrashBackupAtEveryStep(records, engine::Form::kCompressed);
  EXPECT_EQ(Must(BackUp(medium_, engine::Form::kCompressed)).bucket_bytes, 0);
  // What it has taken, it keeps.
  EXPECT_EQ(Must(BackUp(medium_)).bucket_bytes, 0);
  bucket_.objects.clear();
  EXPECT_EQ(Must(RestoredRecords(medium_)), records);
}

TEST_P(TierTest, ABackupOfEverythingSaysThatAnObjectIsMissing) {
  Fill(1, 500);
  Tend();
  Reopen();
  bucket_.objects.erase(bucket_.objects.begin());
  EXPECT_FALSE(Must(BackUp(medium_, engine::Form::kCompressed)).damage.empty());
}

TEST_P(TierTest, ABackupNeverTradesItsRecordsForAStub) {
  Fill(1, 100);
  ASSERT_OK(BackUp(medium_));
  Fill(101, 300);
  Tend();
  Reopen();
  bucket_.objects.clear();
  for (int run = 0; run < 2; ++run)
    EXPECT_FALSE(Must(BackUp(medium_)).damage.empty());
  EXPECT_THAT(medium_.Contents(FilesEndingIn(".log", "/backup").at(0)),
              testing::HasSubstr(Body(100)));
}

TEST_P(TierTest, NorDoesItForThatOfAMemberThatCutsItsFilesElsewhere) {
  Fill(1, 50);
  Stop();
  const Image earlier = ImageOf(medium_);
  ASSERT_OK(Open());
  Fill(51, 100);
  ASSERT_OK(BackUp(medium_));
  Stop();

  LooseStore other(GetParam(), earlier);
  other.now = now_;
  other.options.seal_rules = {{std::chrono::seconds(1)}};
  other.options.tier = options_.tier;
  ASSERT_OK(other.Open());
  Tend(*other.core, other.now);
  for (int i = 51; i <= 120; ++i)
    ASSERT_OK(other.Append("log", {{{"", Body(i)}}}));
  Tend(*other.core, other.now);
  ASSERT_GE(bucket_.objects.size(), 2);
  now_ = other.now;
  std::swap(engine_, other.engine);
  const auto backup = BackUp(medium_);
  const std::string records = Must(Records(*engine_));
  std::swap(engine_, other.engine);
  EXPECT_EQ(Must(backup).bucket_bytes, 0);
  bucket_.objects.clear();
  EXPECT_EQ(Must(RestoredRecords(medium_)), records);
}

TEST_P(TierTest, AnOldFolderIsGivenUpOnlyOnceNoStubNamesIt) {
  Fill(1, 900);
  Tend();
  ASSERT_OK(BackUp(medium_));
  FirstObject()[FirstObject().size() / 2] ^= 1;
  options_.tier.url += "-moved";
  Reopen();
  Tend();
  const auto& pending = core_->signals().measurements.tier_pending_bytes;
  EXPECT_GT(pending.get(), 0);
  EXPECT_THAT(notices_, testing::Not(testing::HasSubstr("no longer needs")));
  ASSERT_OK(engine_->Trim("log", 500, 0));
  Tend();
  EXPECT_EQ(pending.get(), 0);
  EXPECT_THAT(notices_, testing::HasSubstr("no longer needs"));
  EXPECT_THAT(Must(BackUp(medium_)).buckets,
              testing::ElementsAre(testing::HasSubstr("-moved")));
}

TEST_P(TierTest, ARepairWithoutTheBucketLeavesUploadedFilesAlone) {
  options_.compress = false;
  options_.tier.keep_local = std::chrono::hours(1);
  Reopen();
  Fill(1, 100);
  Checkpoint();
  const std::string never_uploaded = FilesEndingIn(".log").at(0);
  for (int lsn = 101; lsn <= 900; lsn += 100) {
    now_ += kNanosInSecond;
    Fill(lsn, lsn + 99);
  }
  Stop();
  std::string contents = medium_.Contents(never_uploaded);
  contents.replace(contents.size() / 2, contents.size() / 2,
                   contents.size() / 2, 'x');
  medium_.SetContents(never_uploaded, contents);
  ASSERT_OK(Open());
  Tend();
  Stop();
  std::string uploaded = FilesEndingIn(".tier").back();
  uploaded.replace(uploaded.size() - 4, 4, "log");
  contents = medium_.Contents(uploaded);
  contents[contents.size() / 2] ^= 1;
  medium_.SetContents(uploaded, contents);

  engine::Options without = options_;
  without.tier = {};
  const tools::Report report =
      Must(tools::Repair(medium_, without, tuning_)).report;
  ASSERT_OK(Open());
  const uint64_t gap_end = report.findings.at(0).end_lsn;
  EXPECT_EQ(Must(Lsns("log", {.from_lsn = gap_end})).size(), 901 - gap_end);
  // The gap's time is in order, or a seek would stop at it.
  for (const int seconds : {1, 3, 5}) {
    const ReadOptions read{
        .until_unix_nanos = Describe().last_append_unix_nanos -
                            seconds * kNanosInSecond + kNanosInSecond / 2,
        .limit = 1,
        .reverse = true};
    EXPECT_EQ(Must(Lsns("log", read)).at(0), 900 - 100 * seconds);
  }
}

TEST_P(TierTest, TheObjectStandsInForALocalCopyThatIsDamaged) {
  options_.tier.keep_local = std::chrono::hours(1);
  for (const bool compress : {false, true}) {
    options_.compress = compress;
    Reopen();
    ASSERT_OK(engine_->Trim("log", Describe().next_lsn, 0));
    Fill(1, 300);
    Tend();
    const std::string records = Must(Records(*engine_));
    const std::string path = FilesEndingIn(compress ? ".zst" : ".log").at(0);
    std::string contents = medium_.Contents(path);
    contents[contents.size() / 2] ^= 1;
    medium_.SetContents(path, contents);
    Reopen();
    EXPECT_EQ(Must(Records(*engine_)), records);
    EXPECT_EQ(Scrub(), 1);
    Stop();
    EXPECT_EQ(RepairAndOpen(), "");
    EXPECT_EQ(Must(Records(*engine_)), records);
  }
}

TEST_P(TierTest, TheGapsOfLostObjectsTakeLittleRoom) {
  Fill(1, 2000);
  Tend();
  Stop();
  bucket_.objects.clear();
  RepairAndOpen();
  EXPECT_LT(Describe().disk_bytes, Describe().stored_bytes / 4);
}

TEST_P(TierTest, RetentionAndLocalReadsNeedNoBucket) {
  Fill(1, 2000);
  Tend();
  Reopen();
  bucket_.hook = [](Call) { return Answer::kFailBefore; };
  const uint64_t first_local =
      core_->archive()
          .catalog()
          .Extents(Must(core_->archive().catalog().View("log")))
          .back()
          .segment.first.lsn;
  EXPECT_EQ(Must(Lsns("log", {.from_lsn = first_local})).size(),
            2001 - first_local);
  EXPECT_EQ(
      Must(Lsns("log", {.limit = 2001 - first_local, .reverse = true})).back(),
      first_local);
  ASSERT_OK(engine_->UpdateLog("log", {.max_bytes = 20'000}).Wait());
  core_->janitor().Step();
  EXPECT_GE(Describe().stored_bytes, 20'000 - 30);
  EXPECT_LT(Describe().stored_bytes, 20'000 + tuning_.chunk_bytes + 30);
}

TEST_P(TierTest, AStartOnAFullDiskMakesRoomWithoutACheckpoint) {
  options_.tier.keep_local = std::chrono::hours(1);
  Reopen();
  Fill(1, 900);
  Tend();
  HoldArchive();
  Fill(901, 910);
  LosePower();
  ASSERT_OK(Open());
  medium_.SetFreeBytes(0);
  core_->archive().Step();
  while (core_->compressor().Step() || core_->tier()->Step()) {
  }
  EXPECT_TRUE(FilesEndingIn(".zst").empty());
  medium_.SetFreeBytes(1 << 30);
}

FIRMLOG_ON_BOTH_MEDIA(TierTest);

}  // namespace

}  // namespace firmlog::test
