// The scrub, a step at a time.

#include "absl/strings/match.h"
#include "pmem/digest.h"
#include "server/engine/scrubber.h"
#include "tests/recover/busy_store.h"

namespace firmlog::test {
namespace {

class ScrubTest : public BusyStoreTest {
 protected:
  ScrubTest() {
    options_.on_notice = [this](std::string_view notice) {
      notices_.append(notice).push_back('\n');
    };
  }

  // Returns how many steps it took.
  int RunPass(engine::Scrubber& scrubber) {
    const engine::Gauge& passes = core_->signals().scrub_passes;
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
  EXPECT_EQ(signals.scrubbed_bytes.get(),
            Describe().stored_bytes +
                Must(engine_->DescribeLog("keyed")).stored_bytes);
  EXPECT_EQ(signals.corruptions.load(), 0) << notices_;

  Rot("/data/archive", Body(450));
  Rot("/data/archive", Body(452));
  const std::string keyed = Files("/data/archive").back();
  std::string contents = medium_.Contents(keyed);
  contents[sizeof(pmem::FileHeader) + 1024] ^= 1;
  medium_.SetContents(keyed, contents);
  EXPECT_LE(RunPass(scrubber), 102);
  EXPECT_EQ(signals.corruptions.load(), 3);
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
  ++header.version;
  header.crc = 0;
  header.crc = pmem::Crc32c(0, pmem::BytesOf(header));
  medium_.SetContents(
      path, contents.replace(0, sizeof(header), pmem::BytesOf(header)));

  engine::Scrubber scrubber(core_->archive(), {std::chrono::seconds(1), 1000});
  RunPass(scrubber);
  EXPECT_EQ(core_->signals().corruptions.load(), 1);
  EXPECT_TRUE(absl::StrContains(notices_, "skip the rest of a log: " + path))
      << notices_;
}

TEST_P(ScrubTest, TrimsAndDeletesUnderItAreNotDamage) {
  Populate();
  engine::Scrubber scrubber(core_->archive(), {std::chrono::seconds(1), 500});
  for (uint64_t lsn = 340; lsn < 900; lsn += 40) {
    Fill(0, 39);
    scrubber.Step();
    ASSERT_OK(engine_->Trim("log", lsn, 0));
    if (lsn == 380) {
      ASSERT_OK(engine_->DeleteLog("keyed", 0));
    }
    Checkpoint();
  }
  RunPass(scrubber);
  EXPECT_EQ(core_->signals().corruptions.load(), 0) << notices_;
}

FIRMLOG_ON_BOTH_MEDIA(ScrubTest);

}  // namespace
}  // namespace firmlog::test
