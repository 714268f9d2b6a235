// The scrub, a step at a time.

#include "absl/strings/match.h"
#include "pmem/digest.h"
#include "server/engine/upkeep/scrubber.h"
#include "tests/recover/busy_store.h"

namespace firmlog::test {
namespace {

class ScrubTest : public BusyStoreTest {
 protected:
  ScrubTest() {
    options_.on_good_news =
        options_.on_notice = [this](std::string_view notice) {
          notices_.append(notice).push_back('\n');
        };
  }

  // Returns how many steps it took.
  int RunPass(engine::Scrubber& scrubber) {
    const engine::Gauge& passes = core_->signals().measurements.scrub_passes;
    int steps = 0;
    for (const uint64_t before = passes.get(); passes.get() == before;
         ++steps) {
      scrubber.Step();
    }
    return steps;
  }

  std::string notices_;
};

TEST_P(ScrubTest, FindsEachKindOfRotAndKeepsToItsRate) {
  Populate();
  Checkpoint();
  const engine::Signals& signals = core_->signals();
  engine::Scrubber scrubber(core_->archive(),
                            {std::chrono::seconds(100), 1000});
  EXPECT_GT(RunPass(scrubber), 60 + Describe().stored_bytes / 1100);
  EXPECT_EQ(signals.measurements.scrubbed_bytes.get(),
            Describe().stored_bytes +
                Must(engine_->DescribeLog("keyed").Wait()).stored_bytes);
  EXPECT_EQ(signals.health.corruptions.load(), 0) << notices_;

  Rot("/data/archive", Body(450));
  Rot("/data/archive", Body(452));
  const std::string keyed = Files("/data/archive").back();
  std::string contents = medium_.Contents(keyed);
  contents[sizeof(pmem::FileHeader) + 1024] ^= 1;
  medium_.SetContents(keyed, contents);
  EXPECT_LE(RunPass(scrubber), 102);
  EXPECT_EQ(signals.health.corruptions.load(), 3);
  for (const std::string& part :
       {std::string("LSN 450:"), std::string("LSN 452:"), "size of " + keyed}) {
    EXPECT_TRUE(absl::StrContains(notices_, part)) << notices_;
  }
}

TEST_P(ScrubTest, SaysWhatItHadToSkip) {
  Populate();
  Checkpoint();
  const std::string path = Files("/data/archive").back();
  std::string contents = medium_.Contents(path);
  auto header = pmem::Load<pmem::FileHeader>(contents.data());
  header.version = pmem::kFormatVersion + 1;
  header.crc = 0;
  header.crc = pmem::Crc32c(0, pmem::BytesOf(header));
  medium_.SetContents(
      path, contents.replace(0, sizeof(header), pmem::BytesOf(header)));

  engine::Scrubber scrubber(core_->archive(), {std::chrono::seconds(1), 1000});
  RunPass(scrubber);
  EXPECT_EQ(core_->signals().health.corruptions.load(), 1);
  EXPECT_TRUE(absl::StrContains(notices_, "skip the rest of a log: " + path))
      << notices_;
}

TEST_P(ScrubTest, ABadSectorIsDamageAndAPassingFailureIsNot) {
  Fill(1, 600);
  Checkpoint();
  const std::string first = "/data/archive/1-1-0.log";
  const engine::Signals& signals = core_->signals();
  engine::Scrubber scrubber(core_->archive(), {std::chrono::seconds(1)});
  int failures = 3;
  medium_.SetHook([&](Op op, const std::string& path) {
    return op == Op::kRead && path == first && failures-- > 0
               ? Verdict::kFail
               : Verdict::kProceed;
  });
  RunPass(scrubber);
  EXPECT_EQ(signals.measurements.scrubbed_bytes.get(), Describe().stored_bytes);
  // One that lasts costs only that file's turn.
  failures = 1000;
  RunPass(scrubber);
  medium_.SetHook(nullptr);
  const uint64_t before = signals.measurements.scrubbed_bytes.get();
  EXPECT_GT(before, Describe().stored_bytes * 3 / 2);
  EXPECT_TRUE(absl::StrContains(notices_, "files skipped: 1")) << notices_;
  EXPECT_EQ(signals.health.corruptions.load(), 0) << notices_;

  medium_.MakeUnreadable(first, pmem::kBlockBytes);
  Rot("/data/archive", Body(590));
  RunPass(scrubber);
  EXPECT_EQ(signals.measurements.scrubbed_bytes.get() - before,
            Describe().stored_bytes);
  EXPECT_EQ(signals.health.corruptions.load(), 2) << notices_;
  EXPECT_TRUE(absl::StrContains(notices_, "a bad sector")) << notices_;
  EXPECT_TRUE(absl::StrContains(notices_, "LSN 590:")) << notices_;
}

TEST_P(ScrubTest, RestartsNeitherStarveALogNorRepeatAPass) {
  Populate();
  Checkpoint();
  const engine::Signals& signals = core_->signals();
  const auto run_briefly = [this] {
    engine::Scrubber scrubber(core_->archive(),
                              {std::chrono::seconds(1000), 500});
    for (int i = 0; i < 3; ++i, now_ += kNanosInSecond) scrubber.Step();
  };
  const uint64_t stored =
      Describe().stored_bytes +
      Must(engine_->DescribeLog("keyed").Wait()).stored_bytes;
  for (int run = 0; run < 100; ++run) run_briefly();
  EXPECT_EQ(signals.measurements.scrub_passes.get(), 1);
  EXPECT_EQ(signals.measurements.scrubbed_bytes.get(), stored);

  // Nor does a log that grows faster than it is read hold the pass up.
  now_ += 1000 * kNanosInSecond;
  for (int run = 0; run < 15; ++run) {
    run_briefly();
    Append({{{"", std::string(2000, 'x')}}}, "keyed");
    core_->archive().CatchUp();
  }
  EXPECT_EQ(signals.measurements.scrub_passes.get(), 2);

  // A damaged hint, or a clock that has gone back, brings the next pass on.
  medium_.SetContents("/data/scrub", "garbage");
  for (int run = 0; run < 100; ++run) run_briefly();
  EXPECT_EQ(signals.measurements.scrub_passes.get(), 3);
  now_ -= 900 * kNanosInSecond;
  for (int run = 0; run < 100; ++run) run_briefly();
  EXPECT_EQ(signals.measurements.scrub_passes.get(), 4);
  EXPECT_EQ(signals.health.corruptions.load(), 0) << notices_;
}

TEST_P(ScrubTest, TrimsAndDeletesUnderItAreNotDamage) {
  Populate();
  engine::Scrubber scrubber(core_->archive(), {std::chrono::seconds(1), 500});
  for (uint64_t lsn = 340; lsn < 900; lsn += 40) {
    Fill(0, 39);
    scrubber.Step();
    ASSERT_OK(engine_->Trim("log", lsn, 0));
    if (lsn == 380) {
      ASSERT_OK(engine_->DeleteLog("keyed", 0).Wait());
    }
    Checkpoint();
  }
  RunPass(scrubber);
  EXPECT_EQ(core_->signals().health.corruptions.load(), 0) << notices_;
}

FIRMLOG_ON_BOTH_MEDIA(ScrubTest);

}  // namespace
}  // namespace firmlog::test
