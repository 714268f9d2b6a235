// No LSN or fence token is given twice under one log id.

#include "server/tools/repair.h"
#include "tests/engine/simulated_store.h"

namespace firmlog::test {
namespace {

class ReuseTest : public StoreTest {
 protected:
  void KeepInTheJournal() {
    core_->SetPump([this] { core_->sequencer().Step(); });
  }
  void CrashTheProcess() {
    medium_.Crash();
    core_->signals().health.Fail(absl::AbortedError("crashed"));
    Stop();
    medium_.RestartProcess();
  }
  // As if the disk had never written the entry with this text.
  void LoseEntry(const std::string& text) {
    for (auto [path, contents] : ImageOf(medium_)) {
      const size_t at = contents.find(text);
      if (at == std::string::npos) continue;
      const size_t entry =
          pmem::AlignDown(at, pmem::kLineBytes) - pmem::kLineBytes;
      contents.replace(entry, 2 * pmem::kLineBytes, 2 * pmem::kLineBytes, '\0');
      medium_.SetContents(path, contents);
    }
  }
  void ExpectARefusalAndThenANewId(uint64_t id) {
    const Image before = ImageOf(medium_);
    const absl::Status status = Open();
    EXPECT_TRUE(absl::IsDataLoss(status)) << status;
    EXPECT_TRUE(before == ImageOf(medium_));
    EXPECT_TRUE(
        Must(tools::Repair(medium_, options_, tuning_)).report.damaged());
    ASSERT_OK(Open());
    EXPECT_NE(Describe().id, id);
    LosePower();
    EXPECT_OK(Open());
  }
};

TEST_P(ReuseTest, ALostLastEntryIsDamageAfterACrashOfTheProcess) {
  KeepInTheJournal();
  Fill(1, 2);
  const uint64_t id = Describe().id;
  CrashTheProcess();
  LoseEntry(Body(2));
  ExpectARefusalAndThenANewId(id);
}

TEST_P(ReuseTest, ARottenLastEntryIsDamageTwoTicksBeforeAPowerCut) {
  KeepInTheJournal();
  Fill(1, 2);
  const uint64_t id = Describe().id;
  core_->watermark().Step();
  core_->watermark().Step();
  LosePower();
  ASSERT_OK(medium_.Remove("/data/watermark.live"));
  Rot("/data/journal", Body(2));
  ExpectARefusalAndThenANewId(id);
}

TEST_P(ReuseTest, AnAppendHasOneBarrier) {
  KeepInTheJournal();
  int barriers = 0;
  medium_.SetHook([&](Op operation, const std::string&) {
    barriers += operation == Op::kBarrier;
    return Verdict::kProceed;
  });
  Fill(1, 3);
  medium_.SetHook(nullptr);
  EXPECT_EQ(barriers, 3);
}

TEST_P(ReuseTest, AnOldCopyOfTheJournalIsRefused) {
  Fill(1, 2);
  const uint64_t id = Describe().id;
  Stop();
  const Image old = ImageOf(medium_);
  ASSERT_OK(Open());
  const uint64_t token =
      Must(engine_->Fence("log", std::nullopt).Wait()).fence_token;
  Stop();
  for (const auto& [path, contents] : old) {
    if (path.starts_with("/data/journal/")) medium_.SetContents(path, contents);
  }
  ExpectARefusalAndThenANewId(id);
  EXPECT_GT(Must(engine_->Fence("log", std::nullopt).Wait()).fence_token,
            token);
}

TEST_P(ReuseTest, ALostWatermarkLosesNothing) {
  Fill(1, 2);
  Stop();
  ASSERT_OK(medium_.Remove("/data/watermark"));
  medium_.SetContents("/data/watermark.live", "short");
  ASSERT_OK(Open());
  KeepInTheJournal();
  Fill(3, 3);
  const uint64_t id = Describe().id;
  CrashTheProcess();
  LoseEntry(Body(3));
  ExpectARefusalAndThenANewId(id);
}

TEST_P(ReuseTest, AnUnreadableWatermarkStopsNothing) {
  Fill(1, 2);
  Stop();
  medium_.MakeUnreadable("/data/watermark", pmem::kBlockBytes);
  medium_.MakeUnreadable("/data/watermark.live", 0);
  ASSERT_OK(Open());
  EXPECT_EQ(Describe().next_lsn, 3);
}

TEST_P(ReuseTest, ANewStoreGoesPastTheIdsAndTokensOfTheLast) {
  tuning_.seed.reset();
  uint64_t id = 0;
  uint64_t token = 0;
  for (int store = 0; store < 2; ++store, now_ += kNanosInSecond) {
    Stop();
    PutImage(medium_, {});
    ASSERT_OK(Open());
    EXPECT_GT(Must(engine_->CreateLog("log", {}).Wait()).id, id);
    EXPECT_GT(Must(engine_->Fence("log", std::nullopt).Wait()).fence_token,
              token);
    id = Must(engine_->CreateLog("other", {}).Wait()).id;
    token = Must(engine_->Fence("other", std::nullopt).Wait()).fence_token;
  }
}

TEST_P(ReuseTest, ARepairFindsTheFirstLogOfANewStore) {
  tuning_.seed.reset();
  Stop();
  PutImage(medium_, {});
  ASSERT_OK(Open());
  KeepInTheJournal();
  ASSERT_OK(engine_->CreateLog("the-first-log", {}).Wait());
  ASSERT_OK(engine_->CreateLog("log", {}).Wait());
  ASSERT_TRUE(Append({{{"", "kept"}}}, "the-first-log").starts_with("stored"));
  LosePower();
  Rot("/data/journal", "the-first-log");
  EXPECT_EQ(Must(tools::Repair(medium_, options_, tuning_)).report.record_count,
            1);
}

FIRMLOG_ON_BOTH_MEDIA(ReuseTest);

}  // namespace
}  // namespace firmlog::test
