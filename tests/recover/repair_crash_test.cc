// Repairs that are cut short by a crash or a failing disk.

#include <set>
#include <string>

#include "server/tools/rebuild.h"
#include "tests/recover/repair_test.h"

namespace firmlog::test {
namespace {

class RepairCrashTest : public RepairTest {
 protected:
  void CrashRepairAtEveryStep();
};

void RepairCrashTest::CrashRepairAtEveryStep() {
  const Image damaged = ImageOf(medium_);
  RepairAndOpen();
  const std::string expected = Must(Records(*engine_));
  const std::string ids = Ids(*engine_);
  int refusals = 0;
  for (int count = 2, crashed = 1; crashed != 0; ++count) {
    SCOPED_TRACE(count);
    pmem::SimulatedMedium medium(GetParam(), count);
    PutImage(medium, damaged);
    const auto repair = [&] {
      return tools::Repair(medium, options_, tuning_).status();
    };
    crashed = CrashAt(medium, count / 2, repair, /*lose_power=*/count % 2 == 0);
    if (crashed != 0) {
      refusals += absl::IsFailedPrecondition(OpenOn(medium, options_).status());
      CrashAt(medium, 1 + count * 13 % 90, repair);
      ASSERT_OK(repair());
    }
    const tools::Report report = Must(Verify(medium));
    ASSERT_FALSE(report.damaged()) << report.findings[0].Describe();
    const auto engine = Must(OpenOn(medium, options_));
    ASSERT_EQ(Must(Records(*engine)), expected);
    ASSERT_EQ(Ids(*engine), ids);
    for (const std::string& path : Files(aside_)) {
      ASSERT_TRUE(medium.Contents(path) == medium_.Contents(path) ||
                  path.ends_with("control"))
          << path;
    }
  }
  EXPECT_GT(refusals, 50);
}

TEST_P(RepairCrashTest, ACrashAtAnyStepOfMendingFilesAndHoles) {
  Populate();
  HoldArchive();
  Fill(601, 603);
  ASSERT_OK(core_->archive().Sync());
  Fill(604, 606);
  FillKeyed(61, 63);
  LosePower();
  Rot("/data/archive", Body(450));
  Rot("/data/journal", Body(602));
  Wipe(Body(606));
  Rot("/data/journal", KeyedBody(62));
  CrashRepairAtEveryStep();
}

TEST_P(RepairCrashTest, ACrashAtAnyStepAfterTheJournalLostItsEnd) {
  Populate();
  HoldArchive();
  Fill(601, 602);
  ASSERT_OK(core_->archive().Sync());
  LosePower();
  Wipe(Body(602));
  Rot("/data/archive", Body(602));
  CrashRepairAtEveryStep();
  EXPECT_EQ(Describe().rewound_to_lsn, 602);
}

TEST_P(RepairCrashTest,
       ALostJournalIsReplacedFromTheArchiveWithACrashAtAnyStep) {
  Populate();
  std::set<std::string> lines = Lines(Must(Records(*engine_)));
  lines.erase("log 450 " + Body(450));
  Stop();
  Rot("/data/archive", Body(450));
  const tools::LogNames names = {{1, "log"}, {2, "keyed"}};
  EXPECT_TRUE(absl::IsFailedPrecondition(
      tools::ReplaceJournal(medium_, options_, names, tuning_)));
  Image image = ImageOf(medium_);
  std::erase_if(image, [](const auto& file) {
    return file.first.starts_with("/data/journal/");
  });

  for (int count = 2, crashed = 1; crashed != 0; ++count) {
    SCOPED_TRACE(count);
    PutImage(medium_, image);
    const auto repair = [&] {
      now_ += kNanosInSecond;
      FIRMLOG_RETURN_IF_ERROR(
          tools::ReplaceJournal(medium_, options_, names, tuning_));
      return tools::Repair(medium_, options_, tuning_).status();
    };
    crashed =
        CrashAt(medium_, count / 2, repair, /*lose_power=*/count % 2 == 0);
    if (!Open().ok()) {
      ASSERT_TRUE(crashed);
      ASSERT_OK(repair());
      ASSERT_OK(Open());
    }
    // Trimmed records that are still on the disk come back.
    ASSERT_OK(engine_->Trim("log", 330, 0));
    ASSERT_TRUE(Lines(Must(Records(*engine_))) == lines);
    ASSERT_TRUE(StopsAtGap("log", {}, 450, 451));
    ASSERT_EQ(Describe().previous_id, 1);
    ASSERT_EQ(Describe().rewound_to_lsn, 601);
    ASSERT_EQ(Must(Lsns("keyed", {.key = "a"})).size(), 30);
    ASSERT_EQ(Must(engine_->GetLatest("keyed", "b", [](const auto&) {}).Wait()),
              60);
    Stop();
  }
}

TEST_P(RepairCrashTest, AFailedWritebackStopsItWhileTheJournalHasTheRecords) {
  Populate();
  HoldArchive();
  Fill(601, 610);
  LosePower();
  Rot("/data/archive", Body(450));
  const auto repair = [this] {
    return tools::Repair(medium_, options_, tuning_).status();
  };
  EXPECT_EQ(WithFailedWriteback("/data/archive", repair),
            absl::InternalError("simulated writeback error in /data/archive"));

  LosePower();
  ASSERT_OK(repair());
  ASSERT_OK(Open());
  EXPECT_EQ(Must(Lsns("log", {.from_lsn = 601})).size(), 10);
}

FIRMLOG_ON_BOTH_MEDIA(RepairCrashTest);

}  // namespace
}  // namespace firmlog::test
