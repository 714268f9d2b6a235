#include "server/replication/seeder.h"

#include "server/engine/snapshot/snapshot.h"
#include "tests/engine/simulated_store.h"

namespace firmlog::test {
namespace {

class SeederTest : public StoreTest {
 protected:
  // Returns how many bytes of the archive it was sent.
  uint64_t SeedAndCompare() {
    const auto snapshot = Must(engine_->TakeSnapshot(holdings_.files));
    replication::Seeder seeder(member_, options_, /*member_id=*/1, tuning_);
    seeder.Keep(holdings_);
    engine::SnapshotDecoder decoder(seeder);
    while (!snapshot->done()) EXPECT_OK(decoder.Add(Must(snapshot->Next())));

    member_.RestartAfterPowerLoss();
    // As a store of its own, it answers without a leader.
    EXPECT_OK(member_.Remove("/data/journal/replica"));
    engine::Engine copy(Must(engine::Core::Open(member_, options_, tuning_)));
    EXPECT_EQ(Must(Dump(copy)), Must(Dump(*engine_)));
    EXPECT_OK(copy.Close());
    holdings_ = Must(copy.ListHoldings(1000));
    return decoder.bytes() - decoder.info().page_count * sizeof(pmem::Page);
  }

  pmem::SimulatedMedium member_{GetParam(), 2};
  engine::Holdings holdings_;
};

TEST_P(SeederTest, ASecondSeedingSendsOnlyWhatIsLackingAndDropsWhatIsGone) {
  Fill(1, 3000);
  const uint64_t whole = SeedAndCompare();
  Fill(3001, 3100);
  ASSERT_OK(engine_->Trim("log", 1000, 0));
  EXPECT_LT(SeedAndCompare(), whole / 10);
  Checkpoint();
  EXPECT_EQ(Must(member_.List("/data/archive")),
            Must(medium_.List("/data/archive")));
}

TEST_P(SeederTest, TailsAreSentAsSegmentsAndTheMembersOwnAreDropped) {
  Stop();
  tuning_.min_tails = 1;
  ASSERT_OK(Open());
  Fill(1, 10);
  Checkpoint();
  const std::string path = "/data/archive/tails";
  ASSERT_EQ(Files("/data/archive"), std::vector{path});
  SeedAndCompare();
  ASSERT_OK(member_.OpenFile(path, pmem::OpenMode::kCreate));
  member_.SetContents(path, medium_.Contents(path));
  const auto snapshot = Must(engine_->TakeSnapshot());
  replication::Seeder seeder(member_, options_, /*member_id=*/1, tuning_);
  engine::SnapshotDecoder decoder(seeder);
  while (!snapshot->done()) ASSERT_OK(decoder.Add(Must(snapshot->Next())));
  EXPECT_EQ(Must(member_.List("/data/archive")),
            std::vector<std::string>{"1-1-0.log"});
}

TEST_P(SeederTest, AnOlderSnapshotIsRefusedAndChangesNothing) {
  const auto older = Must(engine_->TakeSnapshot());
  Fill(1, 10);
  SeedAndCompare();
  replication::Seeder seeder(member_, options_, /*member_id=*/1, tuning_);
  seeder.Keep(holdings_);
  engine::SnapshotDecoder decoder(seeder);
  absl::Status status;
  while (status.ok() && !older->done()) {
    status = decoder.Add(Must(older->Next()));
  }
  EXPECT_TRUE(absl::IsFailedPrecondition(status));
  engine::Engine copy(Must(engine::Core::Open(member_, options_, tuning_)));
  EXPECT_EQ(Must(copy.DescribeLog("log").Wait()).next_lsn, 11);
}

FIRMLOG_ON_BOTH_MEDIA(SeederTest);

}  // namespace
}  // namespace firmlog::test
