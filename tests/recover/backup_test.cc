// Backups and restores, on the simulated medium.

#include "server/tools/backup.h"

#include "server/engine/snapshot/snapshot.h"
#include "server/tools/repair.h"
#include "server/tools/restore.h"
#include "tests/engine/store_image.h"
#include "tests/recover/busy_store.h"

namespace firmlog::test {
namespace {

class BackupTest : public BusyStoreTest {
 protected:
  absl::Status Restore(pmem::Medium& medium, const std::string& to) {
    now_ += kNanosInSecond;
    engine::Options options = options_;
    options.data_dir = to;
    return tools::Restore(medium, "/backup", options, tuning_).status();
  }
  void SwitchTo(const std::string& directory) {
    Stop();
    options_.data_dir = directory;
    ASSERT_OK(Open());
  }
  // The records of the backup, or of a stopped store.
  absl::StatusOr<std::string> RecordsIn(pmem::Medium& medium,
                                        const std::string& directory) {
    FIRMLOG_ASSIGN_OR_RETURN(
        const auto store,
        tools::OfflineStore::Open(medium, {.data_dir = directory}, tuning_));
    std::string text;
    std::vector<tools::Finding> findings;
    for (const engine::LogView& log : store->Logs()) {
      FIRMLOG_RETURN_IF_ERROR(tools::InspectLog(
          *store, log, findings, [&](const engine::Frame& frame) {
            absl::StrAppend(&text, log.name, " ", frame.stored.lsn, " ",
                            std::string(frame.stored.record.body), "\n");
            return absl::OkStatus();
          }));
    }
    if (!findings.empty()) return absl::DataLossError(findings[0].Describe());
    return text;
  }
};

TEST_P(BackupTest, ARestoredStoreHasEverythingButSaysThatItWasRewound) {
  Populate();
  ASSERT_OK(BackUp(medium_));
  const LogInfo old = Describe();
  const uint64_t old_token =
      Must(engine_->DescribeLog("fenced").Wait()).fence_token;
  const std::string old_store = engine_->GetInfo().store_id;
  const std::string records = Must(Records(*engine_));
  Fill(601, 610);
  const uint64_t lost_id = Must(engine_->CreateLog("later", {}).Wait()).id;
  const uint64_t lost_token =
      Must(engine_->Fence("fenced", {}).Wait()).fence_token;

  ASSERT_OK(Restore(medium_, "/restored"));
  SwitchTo("/restored");
  EXPECT_NE(engine_->GetInfo().store_id, old_store);
  EXPECT_EQ(Must(Records(*engine_)), records);
  const LogInfo log = Describe();
  EXPECT_GT(log.id, lost_id);
  EXPECT_EQ(log.previous_id, old.id);
  EXPECT_EQ(log.rewound_to_lsn, 601);
  EXPECT_TRUE(FailsWith(engine_->NewReader({"log", old.id}, {}).Wait(),
                        Reason::kLogReplaced, "rewound"));
  for (const uint64_t token : {uint64_t{0}, old_token, lost_token}) {
    EXPECT_TRUE(FailsWith(engine_->Trim("fenced", 1, token), Reason::kFenced));
  }

  EXPECT_EQ(Must(engine_->GetCursor("log", "c").Wait()).next_lsn, 400);
  EXPECT_EQ(Must(engine_->GetProducer("keyed", "p").Wait()).next_sequence, 61);
  EXPECT_EQ(Must(engine_->GetLatest("keyed", "a", [](const auto&) {}).Wait()),
            59);
  Fill(601, 900);
  FillKeyed(61, 62);
  LosePower();
  ASSERT_OK(Open());
  EXPECT_EQ(Must(Lsns("keyed", {.key = "a"})).size(), 31);
  EXPECT_EQ(Must(Lsns("log", {})).size(), 571);

  // Nor does a second restore hand out what the first did.
  const uint64_t id = Must(engine_->CreateLog("later", {}).Wait()).id;
  const uint64_t token = Must(engine_->Fence("fenced", {}).Wait()).fence_token;
  EXPECT_GT(token, lost_token);
  ASSERT_OK(Restore(medium_, "/again"));
  SwitchTo("/again");
  for (const LogInfo& each : Must(engine_->ListLogs("", 0, "")).logs) {
    EXPECT_GT(each.id, id);
  }
  EXPECT_GT(Must(engine_->DescribeLog("fenced").Wait()).fence_token, token);
}

TEST_P(BackupTest, ItHasACommitWholeOrNotAtAllAndKnowsItsRetry) {
  Populate();
  const auto commit = [](uint64_t number) {
    const AppendOp append{{{"", "part"}}};
    return Operation{"",
                     CommitOp{{{"log", append}, {"keyed", append}},
                              {{"log", {"c", {.next_lsn = 500 + number}}}}},
                     {1, number, 1, /*resent=*/true}};
  };
  ASSERT_TRUE(Submit(commit(1)).starts_with("stored"));
  const std::string records = Must(Records(*engine_));
  ASSERT_OK(BackUp(medium_));
  ASSERT_TRUE(Submit(commit(2)).starts_with("stored"));

  ASSERT_OK(Restore(medium_, "/restored"));
  SwitchTo("/restored");
  EXPECT_TRUE(Submit(commit(1)).starts_with("duplicate 601 601"));
  EXPECT_EQ(Must(Records(*engine_)), records);
  EXPECT_EQ(Must(engine_->GetCursor("log", "c").Wait()).next_lsn, 501);
  EXPECT_TRUE(Submit(commit(2)).starts_with("stored 602 602"));
}

TEST_P(BackupTest, ARestoreRefusesAClockThatIsBehindAndAStoreInItsWay) {
  ASSERT_OK(BackUp(medium_));
  Stop();
  EXPECT_TRUE(absl::IsFailedPrecondition(Restore(medium_, "/data")));
  EXPECT_FALSE(Restore(medium_, "/backup").ok());
  now_ -= 10 * kNanosInSecond;
  EXPECT_TRUE(absl::IsFailedPrecondition(Restore(medium_, "/restored")));
  EXPECT_OK(Open());
}

TEST_P(BackupTest, TheNextBackupCopiesWhatIsNewAndDropsWhatIsTrimmed) {
  Populate();
  Fill(601, 3000);
  const uint64_t full = Must(BackUp(medium_)).info.total_bytes;
  Fill(3001, 3010);
  EXPECT_LT(Must(BackUp(medium_)).info.total_bytes, full / 3);
  EXPECT_EQ(Must(RecordsIn(medium_, "/backup")), Must(Records(*engine_)));

  ASSERT_OK(medium_.Remove(Files("/backup/archive").back()));
  Fill(3011, 3100);
  ASSERT_OK(engine_->Trim("log", 3090, 0));
  ASSERT_OK(BackUp(medium_));
  EXPECT_EQ(Must(RecordsIn(medium_, "/backup")), Must(Records(*engine_)));
  EXPECT_LE(Files("/backup/archive").size(), 3);
}

TEST_P(BackupTest, AnotherHistoryIsNeverMixedIn) {
  Fill(1, 10);
  Stop();
  const Image fork = ImageOf(medium_);
  ASSERT_OK(Open());
  Fill(11, 20);
  pmem::SimulatedMedium vault(GetParam(), 2);
  ASSERT_OK(BackUp(vault));
  const std::string records = Must(Records(*engine_));

  Stop();
  PutImage(medium_, fork);
  ASSERT_OK(Open());
  EXPECT_TRUE(absl::IsFailedPrecondition(BackUp(vault).status()));
  Fill(51, 80);
  EXPECT_TRUE(absl::IsFailedPrecondition(BackUp(vault).status()));
  tuning_.seed = 9;
  SwitchTo("/other");
  ASSERT_OK(engine_->CreateLog("log", {}).Wait());
  Fill(1, 100);
  EXPECT_TRUE(absl::IsFailedPrecondition(BackUp(vault).status()));
  EXPECT_EQ(Must(RecordsIn(vault, "/backup")), records);
}

TEST_P(BackupTest, DamageInTheSourceIsCopiedAndReported) {
  Fill(1, 100);
  Checkpoint();
  Rot("/data/archive", Body(50));
  const tools::BackupResult result = Must(BackUp(medium_));
  ASSERT_EQ(result.damage.size(), 1);
  EXPECT_EQ(result.damage[0].first_lsn, 50);
  EXPECT_EQ(result.damage[0].end_lsn, 51);
}

TEST_P(BackupTest, EveryByteOfTheManifestIsChecked) {
  Fill(1, 3);
  ASSERT_OK(BackUp(medium_));
  const std::string intact = medium_.Contents("/backup/backup");
  for (size_t at = 0; at < intact.size(); at += 7) {
    std::string rotten = intact;
    rotten[at] ^= 0x40;
    medium_.SetContents("/backup/backup", rotten);
    ASSERT_FALSE(Restore(medium_, "/restored").ok()) << at;
  }
}

TEST_P(BackupTest, ACrashLeavesTheBackupBeforeOrTheNewOne) {
  Populate();
  pmem::SimulatedMedium first(GetParam(), 1);
  ASSERT_OK(BackUp(first));
  const std::string before = Must(Records(*engine_));
  Fill(601, 1000);
  ASSERT_OK(engine_->Trim("log", 590, 0));
  ASSERT_OK(engine_->DeleteLog("keyed", 0).Wait());
  const std::string after = Must(Records(*engine_));

  for (const bool incremental : {false, true}) {
    for (int count = 1, crashed = 1; crashed != 0; ++count) {
      SCOPED_TRACE(count);
      pmem::SimulatedMedium vault(GetParam(), count);
      if (incremental) PutImage(vault, ImageOf(first));
      crashed = CrashAt(vault, count, [&] { return BackUp(vault).status(); });
      const auto found = RecordsIn(vault, "/backup");
      if (crashed == 0 || found.value_or("") != after) {
        ASSERT_EQ(found.value_or("none"), crashed == 0  ? after
                                          : incremental ? before
                                                        : "none");
        ASSERT_TRUE(found.ok() || absl::IsNotFound(found.status()));
      }
      ASSERT_OK(BackUp(vault));
      ASSERT_EQ(Must(RecordsIn(vault, "/backup")), after);
    }
  }
}

TEST_P(BackupTest, AnUnfinishedRestoreNeverOpensAndCanBeDoneAgain) {
  Populate();
  pmem::SimulatedMedium vault(GetParam(), 1);
  ASSERT_OK(BackUp(vault));
  const std::string records = Must(Records(*engine_));
  int refusals = 0;
  for (int count = 1, crashed = 1; crashed != 0; ++count) {
    SCOPED_TRACE(count);
    pmem::SimulatedMedium medium(GetParam(), count);
    PutImage(medium, ImageOf(vault));
    const auto restore = [&] { return Restore(medium, "/data"); };
    crashed = CrashAt(medium, count, restore);
    if (!medium.FileSize("/data/store").ok()) {
      ASSERT_TRUE(crashed);
      // Before its first file, the directory is as empty as it was.
      if (medium.FileSize("/data/store.installing").ok()) {
        ASSERT_TRUE(
            absl::IsFailedPrecondition(OpenOn(medium, options_).status()));
        ++refusals;
      }
      // The second try is cut short too.
      CrashAt(medium, 1 + count * 7 % 12, restore,
              /*lose_power=*/count % 2 == 0);
      ASSERT_OK(restore());
    }
    ASSERT_EQ(Must(Records(*Must(OpenOn(medium, options_)))), records);
  }
  EXPECT_GT(refusals, 20);
}

TEST_P(BackupTest, EveryToolNamesTheSameRangeForABadSectorButRepairRefuses) {
  Fill(1, 600);
  Checkpoint();
  medium_.MakeUnreadable("/data/archive/1-1-0.log", pmem::kBlockBytes);
  const ErrorDetail lost = DetailOf(Lsns("log", {}).status());
  ASSERT_EQ(lost.reason, Reason::kCorrupt);
  const auto names_it = [&lost](const std::vector<tools::Finding>& findings) {
    return !findings.empty() && findings[0].first_lsn == lost.actual &&
           findings[0].end_lsn == lost.actual_end;
  };
  const auto verify = [this](const std::string& directory) {
    const auto store = Must(
        tools::OfflineStore::Open(medium_, {.data_dir = directory}, tuning_));
    return Must(tools::Verify(*store)).findings;
  };
  EXPECT_TRUE(names_it(Must(BackUp(medium_)).damage));
  Stop();
  EXPECT_TRUE(names_it(verify("/data")));
  const Image before = ImageOf(medium_);
  EXPECT_TRUE(FailsWith(tools::Repair(medium_, options_, tuning_).status(),
                        Reason::kCorrupt, "ddrescue"));
  EXPECT_TRUE(before == ImageOf(medium_));

  medium_.MakeUnreadable("/backup/archive/1-1-0.log", pmem::kBlockBytes);
  ASSERT_OK(Restore(medium_, "/restored"));
  EXPECT_TRUE(names_it(verify("/restored")));
}

TEST_P(BackupTest, TheNextBackupFillsInWhatTheStoreHasGotBack) {
  Fill(1, 600);
  Checkpoint();
  const std::string records = Must(Records(*engine_));
  const std::string path = Files("/data/archive")[1];
  const std::string contents = medium_.Contents(path);
  medium_.SetContents(path, contents.substr(0, 100));
  EXPECT_FALSE(Must(BackUp(medium_)).damage.empty());
  EXPECT_FALSE(Must(BackUp(medium_)).damage.empty());
  medium_.SetContents(path, contents);
  EXPECT_TRUE(Must(BackUp(medium_)).damage.empty());
  EXPECT_EQ(Must(RecordsIn(medium_, "/backup")), records);
}

TEST_P(BackupTest, FillingInSpoilsNoRecordThatWasCopiedIntact) {
  Fill(1, 600);
  Checkpoint();
  const std::string records = Must(Records(*engine_));
  const std::string path = Files("/data/archive")[1];
  std::string contents = medium_.Contents(path);
  medium_.SetContents(path, contents.substr(0, contents.size() / 2));
  EXPECT_FALSE(Must(BackUp(medium_)).damage.empty());
  const size_t first_frame = sizeof(pmem::FileHeader) + sizeof(engine::Stamp);
  contents[contents.find('\0', first_frame)] = 1;
  medium_.SetContents(path, contents);
  EXPECT_TRUE(Must(BackUp(medium_)).damage.empty());
  EXPECT_EQ(Must(RecordsIn(medium_, "/backup")), records);
}

TEST_P(BackupTest, IsNotContinuedFromASurvivorThatWasFarBehind) {
  Stop();
  Image image = ImageOf(medium_);
  ASSERT_OK(Open());
  // Each rewind skips as many sequences as the journal has lines.
  const int count = 3 * engine_->GetInfo().journal_bytes / pmem::kLineBytes;
  Fill(1, count);
  ASSERT_OK(BackUp(medium_));
  const std::string records = Must(Records(*engine_));
  for (const auto& [path, contents] : ImageOf(medium_)) {
    if (path.starts_with("/backup")) image[path] = contents;
  }
  for (const int rewinds : {1, 2}) {
    Stop();
    PutImage(medium_, image);
    for (int i = 0; i < rewinds; ++i) {
      ASSERT_OK(tools::RewindFormerMember(medium_, options_));
    }
    ASSERT_OK(Open());
    Fill(1, count);
    EXPECT_TRUE(absl::IsFailedPrecondition(BackUp(medium_).status()));
    EXPECT_EQ(Must(RecordsIn(medium_, "/backup")), records);
  }
}

TEST_P(BackupTest, ABackupKeepsWhatTheStoreHasLostSince) {
  Fill(1, 600);
  Checkpoint();
  ASSERT_OK(BackUp(medium_));
  Fill(601, 610);
  const std::string records = Must(Records(*engine_));
  const std::vector<std::string> files = Files("/data/archive");
  medium_.MakeUnreadable(files[0], pmem::kBlockBytes);
  ASSERT_OK(medium_.Remove(files[1]));
  EXPECT_TRUE(Must(BackUp(medium_)).damage.empty());
  EXPECT_EQ(Must(RecordsIn(medium_, "/backup")), records);

  // Lost while it was stopped, the file is not even known by name.
  Stop();
  ASSERT_OK(medium_.Remove(files[1]));
  ASSERT_OK(Open());
  EXPECT_TRUE(absl::IsFailedPrecondition(BackUp(medium_).status()));
  EXPECT_EQ(Must(RecordsIn(medium_, "/backup")), records);
}

TEST_P(BackupTest, AFailedWritebackFailsABackupAndARestore) {
  Populate();
  const auto back_up = [this] { return BackUp(medium_).status(); };
  EXPECT_EQ(
      WithFailedWriteback("/backup/archive", back_up),
      absl::InternalError("simulated writeback error in /backup/archive"));
  EXPECT_FALSE(RecordsIn(medium_, "/backup").ok());

  ASSERT_OK(back_up());
  const auto restore = [this] { return Restore(medium_, "/new"); };
  EXPECT_EQ(WithFailedWriteback("/new/archive", restore),
            absl::InternalError("simulated writeback error in /new/archive"));
  EXPECT_FALSE(medium_.FileSize("/new/store").ok());
}

FIRMLOG_ON_BOTH_MEDIA(BackupTest);

}  // namespace
}  // namespace firmlog::test
