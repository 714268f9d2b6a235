// Checkpoints that keep the short ends of many segments in one file.

#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "server/tools/inspect.h"
#include "server/tools/offline_store.h"
#include "server/tools/rebuild.h"
#include "server/tools/repair.h"
#include "server/tools/restore.h"
#include "tests/recover/busy_store.h"

namespace firmlog::test {
namespace {

constexpr char kTailsPath[] = "/data/archive/tails";

class TailsTest : public BusyStoreTest {
 protected:
  TailsTest() {
    tuning_.geometry = {{64 << 10, 8, 8 << 10}};
    tuning_.archive_write_bytes = 4000;
    tuning_.min_tails = 3;
  }

  static std::string Name(int log) { return absl::StrCat("log-", log); }
  static std::string Text(int log, int round) {
    return absl::StrCat("<", round, " to ", log, ">");
  }
  // Their ids start at 2.
  void CreateLogs(int count) {
    for (logs_ = 0; logs_ < count; ++logs_) {
      ASSERT_OK(engine_->CreateLog(Name(logs_), {.index_keys = true}).Wait());
    }
  }
  void AppendToEach() {
    ++rounds_;
    for (int log = 0; log < logs_; ++log) {
      ASSERT_TRUE(Append({{{"key", Text(log, rounds_)}}}, Name(log))
                      .starts_with("stored"));
    }
  }
  // Each log has its first record in its segment, and its second in a tail.
  void LeaveTails() {
    CreateLogs(4);
    AppendToEach();
    ASSERT_OK(core_->archive().Sync());
    AppendToEach();
    Checkpoint();
    ASSERT_EQ(Holders(Text(0, 2)), std::vector<std::string>{kTailsPath});
    expected_ = Must(Records(*engine_));
  }
  int ArchiveOperationsOfACheckpoint() {
    int count = 0;
    medium_.SetHook([&count](Op, const std::string& path) {
      count += path.starts_with("/data/archive") ? 1 : 0;
      return Verdict::kProceed;
    });
    const uint64_t before = core_->checkpointer().count();
    Checkpoint();
    EXPECT_EQ(core_->checkpointer().count(), before + 1);
    medium_.SetHook(nullptr);
    return count;
  }
  std::vector<std::string> Holders(const std::string& text) {
    std::vector<std::string> paths = Files("/data/archive");
    std::erase_if(paths, [&](const std::string& path) {
      return !absl::StrContains(medium_.Contents(path), text);
    });
    return paths;
  }
  bool HasTails() { return medium_.FileSize(kTailsPath).ok(); }
  tools::Report Verify() {
    return Must(tools::Verify(
        *Must(tools::OfflineStore::Open(medium_, options_, tuning_))));
  }
  // Empties the tails, and ends the process with nothing more written.
  absl::Status SyncAndDie() {
    absl::Status status = core_->archive().Sync();
    core_->signals().health.Fail(absl::AbortedError("crashed"));
    medium_.SetHook(nullptr);
    Stop();
    return status;
  }

  int logs_ = 0;
  int rounds_ = 0;
  std::string expected_;
};

TEST_P(TailsTest, ACheckpointCostsNoFileOperationForALogWithOneRecord) {
  Stop();
  PutImage(medium_, {});
  tuning_.geometry = {{2 << 20, 8, 8 << 10}};  // No checkpoint comes unasked.
  ASSERT_OK(Open());
  CreateLogs(1000);
  AppendToEach();
  EXPECT_LE(ArchiveOperationsOfACheckpoint(), 8);
  // Nor if it has a file already.
  ASSERT_OK(core_->archive().Sync());
  AppendToEach();
  EXPECT_LE(ArchiveOperationsOfACheckpoint(), 8);

  const std::string expected = Must(Records(*engine_));
  LosePower();
  ASSERT_OK(Open());
  EXPECT_LE(ArchiveOperationsOfACheckpoint(), 8);
  EXPECT_EQ(Must(Records(*engine_)), expected);
  Stop();
  EXPECT_FALSE(HasTails());
  EXPECT_EQ(Verify().record_count, 2000);
}

TEST_P(TailsTest, ATailGoesToItsSegmentOnceItHasGrownOrAged) {
  Stop();
  tuning_.tail_bytes = 6400;
  ASSERT_OK(Open());
  LeaveTails();
  Append({{{"", std::string(3500, 'x')}}}, Name(0));
  Checkpoint();
  Checkpoint();
  EXPECT_EQ(Holders(Text(0, 2)),
            std::vector<std::string>{"/data/archive/2-1-0.log"});
  for (int count = 3; count < 64; ++count) Checkpoint();
  EXPECT_EQ(core_->archive().tail_bytes(), Must(medium_.FileSize(kTailsPath)));
  Checkpoint();
  EXPECT_FALSE(HasTails());
  EXPECT_EQ(core_->archive().tail_bytes(), 0);
  const uint64_t count = core_->checkpointer().count();
  Checkpoint();
  EXPECT_EQ(core_->checkpointer().count(), count);
}

TEST_P(TailsTest, AStoreThatOlderDaemonsCanOpenHasNone) {
  Stop();
  const std::string identity = medium_.Contents("/data/store");
  medium_.SetContents("/data/store",
                      std::string(pmem::BytesOf(pmem::MakeFileHeader(
                          Must(pmem::ParseFileHeader(identity, "")), 1))));
  ASSERT_OK(Open());
  CreateLogs(4);
  AppendToEach();
  Checkpoint();
  EXPECT_FALSE(HasTails());

  ASSERT_OK(engine_->UpdateLog(Name(0), {.forget_keys = true}).Wait());
  AppendToEach();
  Checkpoint();
  EXPECT_TRUE(HasTails());
}

TEST_P(TailsTest, TrimmedAndDeletedRecordsLeaveTheFile) {
  CreateLogs(6);
  AppendToEach();
  Checkpoint();
  ASSERT_OK(engine_->Trim(Name(0), 2, 0));
  ASSERT_OK(engine_->DeleteLog(Name(1), 0).Wait());
  Checkpoint();
  LosePower();
  EXPECT_TRUE(Holders(Text(0, 1)).empty());
  EXPECT_TRUE(Holders(Text(1, 1)).empty());
  EXPECT_EQ(Holders(Text(2, 1)), std::vector<std::string>{kTailsPath});
}

TEST_P(TailsTest, ADiskThatFillsLosesNoneAndEmptiesThemOnceItHasRoom) {
  LeaveTails();
  medium_.SetFreeBytes(0);
  core_->checkpointer().Request();
  core_->sequencer().Step();
  core_->checkpointer().Step();
  EXPECT_TRUE(engine_->GetInfo().disk_full);
  LosePower();
  ASSERT_OK(Open());
  Checkpoint();
  EXPECT_EQ(Must(Records(*engine_)), expected_);
  medium_.SetFreeBytes(uint64_t{1} << 40);
  Checkpoint();
  EXPECT_FALSE(engine_->GetInfo().disk_full);
  EXPECT_FALSE(HasTails());
  LosePower();
  ASSERT_OK(Open());
  EXPECT_EQ(Must(Records(*engine_)), expected_);
}

TEST_P(TailsTest, TheFileIsWrittenAgainIfItIsLostUnderTheDaemon) {
  LeaveTails();
  ASSERT_OK(medium_.Remove(kTailsPath));
  Checkpoint();
  LosePower();
  ASSERT_OK(Open());
  EXPECT_EQ(Must(Records(*engine_)), expected_);
}

TEST_P(TailsTest, ATailOutlivesItsSegmentThroughACrashAtAnyStep) {
  LeaveTails();
  LosePower();
  const Image image = ImageOf(medium_);
  const std::string path = "/data/archive/2-1-0.log";
  for (int count = 8, crashed = 1; crashed != 0; ++count) {
    SCOPED_TRACE(count);
    PutImage(medium_, image);
    ASSERT_OK(Open());
    Append({{{"", std::string(2000, 'x')}}}, Name(0));
    ASSERT_OK(medium_.Remove(path));
    crashed = CrashAt(medium_, count / 8, [this] { return SyncAndDie(); });
    // Whether or not the operator puts it back.
    if (count % 2 == 0) {
      ASSERT_OK(medium_.OpenFile(path, pmem::OpenMode::kCreate));
      medium_.SetContents(path, image.at(path));
    }
    for (int start = 0; start < 2; ++start) {
      ASSERT_OK(Open());
      ASSERT_EQ(Must(Lsns(Name(0), {.from_lsn = 2})),
                (std::vector<uint64_t>{2, 3}));
      Stop();
    }
  }
}

TEST_P(TailsTest, NoOneByteOrSectorOfTheirFileCostsARecord) {
  LeaveTails();
  LosePower();
  const Image image = ImageOf(medium_);
  const std::string& intact = image.at(kTailsPath);
  for (size_t at = 0; at < intact.size(); ++at) {
    if (intact.find_first_not_of('\0', at) > at + 64) continue;  // Padding.
    SCOPED_TRACE(at);
    Image damaged = image;
    damaged.at(kTailsPath)[at] ^= 0x10;
    pmem::SimulatedMedium medium(GetParam(), 1);
    PutImage(medium, damaged);
    ASSERT_EQ(Must(Records(*Must(OpenOn(medium, options_)))), expected_);
  }
  for (size_t at = 0; at < intact.size(); at += pmem::kBlockBytes) {
    pmem::SimulatedMedium medium(GetParam(), 1);
    PutImage(medium, image);
    medium.MakeUnreadable(kTailsPath, at);
    ASSERT_EQ(Must(Records(*Must(OpenOn(medium, options_)))), expected_) << at;
  }
  // Another try may read one of them.
  medium_.MakeUnreadable(kTailsPath, 0);
  medium_.MakeUnreadable(kTailsPath, intact.size() / 2);
  EXPECT_FALSE(Open().ok());
}

TEST_P(TailsTest, DamageToBothCopiesCostsOnlyTheTailThatItIsIn) {
  LeaveTails();
  LosePower();
  for (int copy = 0; copy < 2; ++copy) Rot("/data/archive", Text(1, 2));
  std::string tails = medium_.Contents(kTailsPath);
  tails[20] ^= 1;  // The header is not needed.
  medium_.SetContents(kTailsPath, tails);
  const tools::Report report = Verify();
  EXPECT_EQ(report.record_count, 7);
  ASSERT_FALSE(report.findings.empty());
  EXPECT_EQ(report.findings[0].log, Name(1));
  EXPECT_EQ(report.findings[0].first_lsn, 2);

  const Image damaged = ImageOf(medium_);
  ASSERT_OK(Open());
  EXPECT_EQ(core_->signals().health.corruptions.load(), 1);
  EXPECT_TRUE(FailsWith(Lsns(Name(1), {}).status(), Reason::kCorrupt, "LSN 2"));
  Stop();

  const std::string lost = absl::StrCat(Name(1), " 2 ", Text(1, 2), "\n");
  expected_.erase(expected_.find(lost), lost.size());
  // Up to the new journal, which is like that of any repair.
  for (int count = 1; count < 60; ++count) {
    SCOPED_TRACE(count);
    pmem::SimulatedMedium medium(GetParam(), count);
    PutImage(medium, damaged);
    const auto repair = [&] {
      return tools::Repair(medium, options_, tuning_).status();
    };
    CrashAt(medium, count, repair);
    ASSERT_OK(repair());
    ASSERT_FALSE(medium.FileSize(kTailsPath).ok());
    ASSERT_EQ(Must(Records(*Must(OpenOn(medium, options_)))), expected_);
  }
}

TEST_P(TailsTest, ATailOutlivesTheSegmentAfterIt) {
  Stop();
  tuning_.segment_bytes = 2000;
  ASSERT_OK(Open());
  LeaveTails();
  Append({{{"", std::string(2000, 'x')}}}, Name(0));
  Append({{{"", "in the next"}}}, Name(0));
  Checkpoint();
  LosePower();
  ASSERT_EQ(Holders(Text(0, 2)), std::vector<std::string>{kTailsPath});
  Rot("/data/archive", "in the next");
  const Image damaged = ImageOf(medium_);
  for (const bool repairs : {false, true}) {
    PutImage(medium_, damaged);
    if (repairs) {
      ASSERT_OK(tools::Repair(medium_, options_, tuning_));
    }
    for (int start = 0; start < 2; ++start) {
      ASSERT_OK(Open());
      EXPECT_EQ(Must(Lsns(Name(0), {.limit = 3})),
                (std::vector<uint64_t>{1, 2, 3}));
      Stop();
    }
  }
}

TEST_P(TailsTest, AFailedSyncOfTheirNameIsNotTriedAgain) {
  LeaveTails();
  AppendToEach();
  expected_ = Must(Records(*engine_));
  medium_.SetHook([](Op op, const std::string& path) {
    return op == Op::kDirectorySync && path == "/data/archive"
               ? Verdict::kFail
               : Verdict::kProceed;
  });
  EXPECT_FALSE(core_->archive().Sync(engine::Archive::Tails::kTogether).ok());
  EXPECT_TRUE(core_->signals().health.failed());
  medium_.SetHook(nullptr);
  LosePower();
  ASSERT_OK(Open());
  EXPECT_EQ(Must(Records(*engine_)), expected_);
}

TEST_P(TailsTest, ABackupHasTheirRecordsInItsSegments) {
  LeaveTails();
  for (int backups = 0; backups < 2; ++backups) {
    AppendToEach();
    Checkpoint();
    ASSERT_OK(BackUp(medium_));
    ASSERT_TRUE(HasTails());
  }
  expected_ = Must(Records(*engine_));
  now_ += kNanosInSecond;
  engine::Options restored = options_;
  restored.data_dir = "/restored";
  ASSERT_OK(tools::Restore(medium_, "/backup", restored, tuning_));
  EXPECT_EQ(Must(Records(*Must(OpenOn(medium_, restored)))), expected_);
}

TEST_P(TailsTest, TheyOutliveTheJournal) {
  LeaveTails();
  LosePower();
  Image image = ImageOf(medium_);
  std::erase_if(image, [](const auto& file) {
    return file.first.starts_with("/data/journal/");
  });
  // Torn bytes of a write that came after the checkpoint.
  image.at("/data/archive/2-1-0.log").append(500, 'x');
  PutImage(medium_, image);
  tools::LogNames names;
  for (int log = 0; log < logs_; ++log) names[log + 2] = Name(log);
  ASSERT_OK(tools::ReplaceJournal(medium_, options_, names, tuning_));
  ASSERT_OK(tools::Repair(medium_, options_, tuning_));
  EXPECT_FALSE(HasTails());
  ASSERT_OK(Open());
  EXPECT_EQ(Must(Records(*engine_)), expected_);
}

FIRMLOG_ON_BOTH_MEDIA(TailsTest);

}  // namespace
}  // namespace firmlog::test
