// Moving and resizing the journal, with a crash at every step.

#include "server/tools/move_journal.h"

#include "tests/recover/busy_store.h"

namespace firmlog::test {
namespace {

class MoveJournalTest : public BusyStoreTest {
 protected:
  void CrashAtEveryStep(const tools::JournalMove& move) {
    Populate();
    core_->SetPump([this] { core_->sequencer().Step(); });
    Fill(601, 602);
    const std::string expected = Must(Dump(*engine_));
    LosePower();
    const Image image = ImageOf(medium_);
    engine::Options moved = options_;
    moved.journal_dir = move.directory;

    int refusals = 0;
    for (int count = 2, crashed = 1; crashed != 0; ++count) {
      SCOPED_TRACE(count);
      pmem::SimulatedMedium medium(GetParam(), count);
      PutImage(medium, image);
      const auto run = [&] {
        return tools::MoveJournal(medium, options_, move, tuning_).status();
      };
      crashed = CrashAt(medium, count / 2, run, /*lose_power=*/count % 2 == 0);
      int opened = 0;
      for (const engine::Options& options : {options_, moved}) {
        const auto engine = OpenOn(medium, options);
        if (!engine.ok()) {
          ASSERT_TRUE(absl::IsFailedPrecondition(engine.status()));
          continue;
        }
        ++opened;
        ASSERT_EQ(Must(Dump(**engine)), expected);
      }
      ASSERT_LE(opened, move.directory.empty() ? 2 : 1);
      refusals += opened == 0 ? 1 : 0;
      if (opened == 0 || medium.FileSize("/data/journal/control").ok()) {
        // It may have been done, with only the removal of its mark to lose.
        if (crashed != 0) {
          ASSERT_OK(run());
        }
      }
      medium.Crash();
      medium.RestartAfterPowerLoss();
      if (medium.FileSize("/data/unfinished-move-journal").ok()) {
        ASSERT_OK(run());
      }
      const auto engine = Must(OpenOn(medium, moved));
      ASSERT_EQ(Must(Dump(*engine)), expected);
      ASSERT_EQ(engine->GetInfo().journal_bytes, move.geometry->total_bytes());
    }
    EXPECT_GT(refusals, 10);

    PutImage(medium_, image);
    ASSERT_OK(tools::MoveJournal(medium_, options_, move, tuning_));
    options_ = moved;
    ASSERT_OK(Open());
    Fill(603, 3000);
    LosePower();
    ASSERT_OK(Open());
    EXPECT_EQ(Must(Lsns("log", {})).size(), 3001 - 330);
  }
};

TEST_P(MoveJournalTest, ResizingInPlace) {
  CrashAtEveryStep({.geometry = {{20 << 10, 6, 8 << 10}}});
}

TEST_P(MoveJournalTest, MovingAndResizing) {
  CrashAtEveryStep({"/fast", {{36 << 10, 3, 8 << 10}}});
  EXPECT_TRUE(Files("/data/journal").empty());
}

TEST_P(MoveJournalTest, ASizeThatDoesNotFitCanBeTakenBack) {
  Fill(1, 10);
  Stop();
  medium_.SetFreeBytes(200 << 10);
  for (const char* directory : {"/fast", ""}) {
    EXPECT_TRUE(absl::IsResourceExhausted(
        tools::MoveJournal(medium_, options_,
                           {directory, {{1 << 20, 4, 8 << 10}}}, tuning_)
            .status()));
  }
  ASSERT_OK(
      tools::MoveJournal(medium_, options_, {"", tuning_.geometry}, tuning_));
  ASSERT_OK(Open());
  EXPECT_EQ(Must(Lsns("log", {})).size(), 10);
}

TEST_P(MoveJournalTest, AnotherJournalIsNeverOverwritten) {
  Stop();
  tuning_.seed = 2;
  ASSERT_OK(OpenOn(medium_, {.data_dir = "/other"}));
  EXPECT_TRUE(absl::IsFailedPrecondition(
      tools::MoveJournal(medium_, options_, {"/other/journal"}, tuning_)
          .status()));
  EXPECT_TRUE(absl::IsNotFound(
      tools::MoveJournal(medium_, {.data_dir = "/none"}, {"/fast"}, tuning_)
          .status()));
  EXPECT_OK(OpenOn(medium_, {.data_dir = "/other"}));
  EXPECT_OK(Open());
}

FIRMLOG_ON_BOTH_MEDIA(MoveJournalTest);

}  // namespace
}  // namespace firmlog::test
