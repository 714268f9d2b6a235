// Snapshots of a live engine, and stores made from them.

#include "server/engine/snapshot/snapshot.h"

#include "server/engine/snapshot/installer.h"
#include "tests/recover/busy_store.h"

namespace firmlog::test {
namespace {

class SnapshotTest : public BusyStoreTest {
 protected:
  using Chunks = std::vector<std::string>;

  static absl::StatusOr<Chunks> Drain(engine::Snapshot& snapshot) {
    Chunks chunks;
    while (!snapshot.done()) {
      FIRMLOG_ASSIGN_OR_RETURN(chunks.emplace_back(), snapshot.Next());
    }
    return chunks;
  }
  Chunks TakeChunks() { return Must(Drain(*Must(engine_->TakeSnapshot()))); }

  absl::Status Install(pmem::Medium& medium, const Chunks& chunks,
                       bool replace = false) {
    engine::Installer installer(medium, options_, tuning_, replace);
    engine::SnapshotDecoder decoder(installer);
    for (const std::string& chunk : chunks) {
      FIRMLOG_RETURN_IF_ERROR(decoder.Add(chunk));
    }
    if (!decoder.done()) return absl::DataLossError("cut short");
    EXPECT_EQ(decoder.bytes(), decoder.info().total_bytes);
    return absl::OkStatus();
  }
  absl::StatusOr<std::string> DumpOf(pmem::Medium& medium) {
    FIRMLOG_ASSIGN_OR_RETURN(const auto engine, OpenOn(medium, options_));
    return Dump(*engine);
  }

  pmem::SimulatedMedium other_{
      pmem::kBlockBytes + pmem::kLineBytes - GetParam(), 2};
};

TEST_P(SnapshotTest, TheCopyIsTheStoreAtThatMomentAndCarriesOn) {
  Populate();
  const std::string expected = Must(Dump(*engine_));
  auto snapshot = Must(engine_->TakeSnapshot());
  const engine::SnapshotInfo info = snapshot->info();
  EXPECT_EQ(info.sequence, core_->journal().committed_sequence());

  FillKeyed(61, 80);
  Fill(601, 900);
  ASSERT_OK(engine_->Trim("log", 880, 0));
  ASSERT_OK(engine_->DeleteLog("keyed", 0).Wait());
  ASSERT_OK(engine_->CreateLog("later", {}).Wait());
  Checkpoint();
  const size_t files_while_pinned = Files("/data/archive").size();
  ASSERT_OK(Install(other_, Must(Drain(*snapshot))));
  Checkpoint();
  EXPECT_LT(Files("/data/archive").size(), files_while_pinned);
  snapshot.reset();

  other_.Crash();
  other_.RestartAfterPowerLoss();
  auto core = Must(engine::Core::Open(other_, options_, tuning_));
  engine::Core& copy_core = *core;
  engine::Engine copy(std::move(core));
  EXPECT_EQ(copy_core.journal().committed_sequence(), info.sequence);
  EXPECT_EQ(copy.GetInfo().store_id, engine_->GetInfo().store_id);
  EXPECT_EQ(Must(Dump(copy)), expected);
  EXPECT_EQ(Must(copy.CreateLog("later", {}).Wait()).id,
            Must(engine_->DescribeLog("later").Wait()).id);
  OwnedAppend append("log", {{{"", "next"}}});
  append.SubmitTo(copy);
  while (!append.done()) copy_core.Pump();
  EXPECT_TRUE(TextOf(append.Answer()).starts_with("stored 601"));
  EXPECT_OK(Dump(copy));
}

TEST_P(SnapshotTest, AFullDiskTakesBackWhatASnapshotHolds) {
  Populate();
  Checkpoint();
  const auto snapshot = Must(engine_->TakeSnapshot());
  ASSERT_OK(engine_->DeleteLog("log", 0).Wait());
  Checkpoint();
  const size_t files = Files("/data/archive").size();
  medium_.SetFreeBytes(0);
  Checkpoint();
  EXPECT_LT(Files("/data/archive").size(), files);
  EXPECT_TRUE(FailsWith(Drain(*snapshot), Reason::kDiskFull));
}

TEST_P(SnapshotTest, ABadSectorIsDamageInTheCopyUnlessThatHoldsTheFile) {
  Fill(1, 600);
  Checkpoint();
  const std::string expected = Must(Dump(*engine_));
  ASSERT_OK(Install(other_, TakeChunks()));
  auto behind = Must(engine::Core::Open(other_, options_, tuning_));
  ASSERT_OK(behind->Close());
  const engine::Holdings holdings =
      Must(engine::ListHoldings(behind->archive(), behind->journal(), 100));
  behind.reset();

  medium_.MakeUnreadable("/data/archive/1-1-0.log", pmem::kBlockBytes);
  engine::Installer installer(other_, options_, tuning_, /*replace=*/true);
  installer.Keep(holdings);
  engine::SnapshotDecoder decoder(installer);
  for (const std::string& chunk :
       Must(Drain(*Must(engine_->TakeSnapshot(holdings.files))))) {
    ASSERT_OK(decoder.Add(chunk));
  }
  EXPECT_EQ(Must(DumpOf(other_)), expected);

  pmem::SimulatedMedium empty(GetParam(), 3);
  ASSERT_OK(Install(empty, TakeChunks()));
  const ErrorDetail here = DetailOf(Dump(*engine_).status());
  const ErrorDetail there = DetailOf(DumpOf(empty).status());
  EXPECT_EQ(there.reason, Reason::kCorrupt);
  EXPECT_EQ(there.actual, here.actual);
  EXPECT_EQ(there.actual_end, here.actual_end);
}

TEST_P(SnapshotTest, DamagedMissingAndRepeatedChunksAreRefused) {
  Populate();
  const Chunks chunks = TakeChunks();
  for (size_t i = 0; i < chunks.size(); ++i) {
    Chunks flipped = chunks;
    flipped[i].back() ^= 1;
    Chunks missing = chunks;
    missing.erase(missing.begin() + i);
    Chunks repeated = chunks;
    repeated.insert(repeated.begin() + i / 2, chunks[i / 2]);
    for (const Chunks* bad : {&flipped, &missing, &repeated}) {
      EXPECT_TRUE(absl::IsDataLoss(Install(other_, *bad)));
    }
  }
  EXPECT_TRUE(absl::IsFailedPrecondition(DumpOf(other_).status()));
}

TEST_P(SnapshotTest, AStoreIsReplacedOnlyOnRequestAndOnlyByItsOwnImage) {
  ASSERT_OK(Install(other_, TakeChunks()));
  Populate();
  const Chunks chunks = TakeChunks();
  EXPECT_TRUE(absl::IsFailedPrecondition(Install(other_, chunks)));
  ASSERT_OK(Install(other_, chunks, /*replace=*/true));
  EXPECT_EQ(Must(DumpOf(other_)), Must(Dump(*engine_)));

  pmem::SimulatedMedium stranger(GetParam(), 3);
  tuning_.seed = 7;
  ASSERT_OK(OpenOn(stranger, options_));
  EXPECT_TRUE(
      absl::IsFailedPrecondition(Install(stranger, chunks, /*replace=*/true)));
}

TEST_P(SnapshotTest, AnUnfinishedInstallNeverOpensAndCanBeDoneAgain) {
  const Chunks old_chunks = TakeChunks();
  const std::string old = Must(Dump(*engine_));
  Populate();
  const Chunks chunks = TakeChunks();
  const std::string expected = Must(Dump(*engine_));
  int refusals = 0;
  for (int count = 1, crashed = 1; crashed != 0; ++count) {
    SCOPED_TRACE(count);
    pmem::SimulatedMedium medium(GetParam(), count);
    ASSERT_OK(Install(medium, old_chunks));
    crashed =
        CrashAt(medium, count, [&] { return Install(medium, chunks, true); });
    const auto found = DumpOf(medium);
    if (found.ok()) {
      ASSERT_TRUE(*found == expected || (crashed && *found == old));
    } else {
      ASSERT_TRUE(crashed && absl::IsFailedPrecondition(found.status()));
      ++refusals;
      ASSERT_OK(Install(medium, chunks));
      ASSERT_EQ(Must(DumpOf(medium)), expected);
    }
  }
  EXPECT_GT(refusals, 20);
}

FIRMLOG_ON_BOTH_MEDIA(SnapshotTest);

}  // namespace
}  // namespace firmlog::test
