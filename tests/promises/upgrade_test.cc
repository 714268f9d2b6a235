// Compressing the golden store of format 1.

#include <gtest/gtest.h>

#include <filesystem>

#include "absl/strings/match.h"
#include "tests/engine/store_image.h"
#include "tests/promises/golden_store.h"

namespace firmlog::test {
namespace {

class UpgradeTest : public GoldenStore {
 protected:
  using Medium = pmem::SimulatedMedium;

  void SetUp() override {
    const TempDir stores;
    ASSERT_NO_FATAL_FAILURE(Unpack(1, stores));
    const std::string root = stores / "block";
    for (const auto& file :
         std::filesystem::recursive_directory_iterator(root + "/data")) {
      if (file.is_regular_file())
        image_[file.path().string().substr(root.size())] =
            ContentsOf(file.path());
    }
    dump_ = ContentsOf(root + "/data.txt");
  }

  void OpenAnew(bool compress, uint64_t seed = 1) {
    engine_.reset();
    medium_ = std::make_unique<Medium>(pmem::kBlockBytes, seed);
    PutImage(disk(), image_);
    now_ = kStart + 2 * kHour;
    options_ = {.data_dir = "/data",
                .seal_rules = {{std::chrono::seconds(1)}},
                .compress = compress,
                .clock = [this] { return now_; }};
    Open(/*as_member=*/true);
    ASSERT_EQ(Version(), 1);
  }
  Medium& disk() { return static_cast<Medium&>(*medium_); }
  uint32_t Version() {
    return pmem::Load<pmem::FileHeader>(disk().Contents("/data/store").data())
        .version;
  }
  void CheckRecords() {
    Open(/*as_member=*/true);
    EXPECT_TRUE(
        FailsWith(ReadOne("gapped", 2).status(), Reason::kCorrupt, "gap"));
    ASSERT_OK(engine_->DeleteLog("gapped", 0).Wait());
    EXPECT_EQ(Must(Dump(*engine_)), dump_);
  }

 private:
  Image image_;
  std::string dump_;
};

TEST_F(UpgradeTest, AnOldStoreIsCompressedAndReadsTheSame) {
  OpenAnew(/*compress=*/true);
  SealAll();
  EXPECT_EQ(Version(), 2);
  for (const char* log : {"keyed", "plain"}) {
    EXPECT_FALSE(FirstExtent(log).copies.plain) << log;
    EXPECT_GT(FirstExtent(log).copies.compressed_bytes, 0) << log;
  }
  CheckRecords();
}

// An older daemon would take a compressed segment for a lost one.
TEST_F(UpgradeTest, ItsVersionIsDurableBeforeTheFirstCompressedFile) {
  for (uint64_t seed = 1; seed <= 6; ++seed) {
    OpenAnew(/*compress=*/true, seed);
    disk().SetHook([](Medium::Operation operation, const std::string& path) {
      return operation != Medium::Operation::kRead &&
                     absl::StrContains(path, ".zst.")
                 ? Medium::Verdict::kCrash
                 : Medium::Verdict::kProceed;
    });
    SealAll();
    ASSERT_TRUE(disk().crashed());
    core_->signals().health.Fail(absl::AbortedError("crashed"));
    engine_.reset();
    disk().RestartAfterPowerLoss();
    EXPECT_EQ(Version(), 2);
  }
}

TEST_F(UpgradeTest, WithoutCompressionItKeepsItsVersion) {
  OpenAnew(/*compress=*/false);
  SealAll();
  Append("plain", {{{"", "in the next segment"}}});
  const engine::SegmentId sealed = FirstExtent("plain").segment;
  engine_.reset();
  EXPECT_EQ(Version(), 1);
  int segments = 0;
  for (const std::string& name : Must(disk().List("/data/archive"))) {
    EXPECT_TRUE(name.ends_with(".log")) << name;
    segments += name.starts_with(absl::StrCat(sealed.log_id, "-"));
  }
  EXPECT_GT(segments, 1);
}

}  // namespace
}  // namespace firmlog::test
