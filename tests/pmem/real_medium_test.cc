#include <linux/magic.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "pmem/control_block.h"
#include "pmem/filesystem.h"
#include "pmem/lock_file.h"
#include "pmem/mapping.h"
#include "pmem/padded_reader.h"
#include "pmem/page_store.h"
#include "tests/pmem/harness.h"
#include "tests/support/temp_dir.h"

namespace firmlog::pmem {
namespace {

class RealMediumTest : public testing::TestWithParam<MediumKind> {
 protected:
  test::TempDir directory_;
  std::unique_ptr<Medium> medium_ =
      Must(OpenMedium(GetParam(), directory_.path()));
  const std::string path_ = directory_ / "file";
};
INSTANTIATE_TEST_SUITE_P(, RealMediumTest,
                         testing::Values(MediumKind::kBlock,
                                         MediumKind::kEmulated),
                         [](const auto& info) {
                           return info.param == MediumKind::kBlock ? "Block"
                                                                   : "Emulated";
                         });

TEST_P(RealMediumTest, ARegionHoldsWhatWasWritten) {
  constexpr size_t kSize = 3 << 20;  // More than Zero() writes at once.
  const size_t unit = medium_->traits().unit_bytes;
  std::mt19937_64 random(1);
  std::string model = RandomBytes(random, kSize);
  PutDurableFile(*medium_, path_, model);
  {
    const auto region = Must(medium_->OpenRegion(path_));
    ASSERT_EQ(region->size(), kSize);
    ASSERT_OK(region->Zero(unit, kSize - 2 * unit));
    std::fill_n(&model[unit], kSize - 2 * unit, '\0');
    ASSERT_OK(region->Adopt(0, kSize));
    ASSERT_OK(region->Barrier());
    const BlockBuffer buffer(8 * unit);
    for (int i = 0; i < 20; ++i) {
      const size_t size = random() % 9 * unit;
      const size_t offset = AlignDown(random() % (kSize - size), unit);
      StoreBytes(RandomBytes(random, size), buffer.data());
      const std::string_view bytes = buffer.view().substr(0, size);
      model.replace(offset, size, bytes);
      if (i % 2 == 0) {
        ASSERT_OK(region->Persist(offset, bytes));
      } else {
        ASSERT_OK(region->Write(offset, bytes));
        ASSERT_OK(region->Barrier());
      }
    }
  }
  const auto region = Must(medium_->OpenRegion(path_));
  const BlockBuffer found(kSize);
  ASSERT_OK(region->Read(0, found.span()));
  EXPECT_TRUE(found.view() == model);
  EXPECT_TRUE(Fails(region->Read(kBlockBytes, found.span()),
                    absl::StatusCode::kDataLoss, path_));
}

TEST_P(RealMediumTest, ReportsATruncatedRegion) {
  const FileLabel label =
      RegionLabel(FileKind::kJournal, kTestStore, 0, 4 * kBlockBytes);
  ASSERT_OK(CreateLabelledFile(*medium_, path_, label, 4 * kBlockBytes));
  for (const size_t size : {8192, 4100, 100, 0}) {
    std::filesystem::resize_file(path_, size);
    EXPECT_TRUE(Fails(
        OpenLabelledRegion(*medium_, path_, FileKind::kJournal, kTestStore, 0),
        absl::StatusCode::kDataLoss, path_))
        << size;
  }
}

TEST_P(RealMediumTest, TheOtherMediumReadsItsCheckpoints) {
  const std::string& folder = directory_.path();
  ControlBlock::Value value{};
  Store(Must(PageStore::Create(*medium_, folder, kTestStore, {})),
        value.data());
  ASSERT_OK(ControlBlock::Create(*medium_, path_, kTestStore, value));
  const auto other =
      Must(OpenMedium(GetParam() == MediumKind::kBlock ? MediumKind::kEmulated
                                                       : MediumKind::kBlock,
                      folder));
  Page page{};
  for (size_t line = 1; line <= 6; ++line) {
    Medium& medium = line % 2 == 1 ? *medium_ : *other;
    ControlBlock control = Must(ControlBlock::Open(medium, path_, kTestStore));
    std::vector<std::unique_ptr<Page>> pages;
    const auto store =
        Must(PageStore::Open(medium, folder, kTestStore, {},
                             Load<PageRoot>(control.value().data()), pages));
    ASSERT_EQ(pages.size(), line == 1 ? 0U : 1U);
    if (line > 1) {
      EXPECT_TRUE(std::equal(page.bytes.begin() + kLineBytes, page.bytes.end(),
                             pages[0]->bytes.begin() + kLineBytes));
    }
    ASSERT_OK(store->Settle());
    page.bytes[line * kLineBytes] = 'x';
    const PageChange change{0, uint64_t{1} << line, &page};
    ASSERT_OK(store->Reserve(1));
    Store(Must(store->Stage({&change, 1})), value.data());
    ASSERT_OK(control.Write(value));
    ASSERT_OK(store->Settle());
  }
}

TEST_P(RealMediumTest, HandlesFilesAndNames) {
  constexpr auto kNotFound = absl::StatusCode::kNotFound;
  EXPECT_TRUE(
      Fails(medium_->OpenFile(path_, OpenMode::kWrite), kNotFound, path_));
  EXPECT_TRUE(Fails(medium_->OpenRegion(path_), kNotFound, path_));
  EXPECT_TRUE(Fails(medium_->List(path_), kNotFound, path_));
  EXPECT_OK(medium_->Remove(path_));

  PutDurableFile(*medium_, path_, "hello, world");
  const auto file = Must(medium_->OpenFile(path_, OpenMode::kCreate));
  ASSERT_OK(file->Truncate(5));
  std::string found(10, '.');
  EXPECT_EQ(Must(file->Read(1, found)), 4U);
  EXPECT_EQ(found, "ello......");
  EXPECT_FALSE(
      Must(medium_->OpenFile(path_, OpenMode::kRead))->Write(0, "x").ok());

  const std::string nested = directory_ / "a/b";
  ASSERT_OK(medium_->CreateDirectory(nested + "/"));
  ASSERT_OK(medium_->CreateDirectory(nested));
  ASSERT_OK(medium_->Rename(path_, nested + "/moved"));
  EXPECT_EQ(Must(medium_->List(nested)), std::vector<std::string>{"moved"});
  EXPECT_EQ(Must(medium_->FileSize(nested + "/moved")), 5U);
  EXPECT_TRUE(Fails(medium_->CreateDirectory(nested + "/moved/c"),
                    absl::StatusCode::kInternal, "Not a directory"));
}

TEST_P(RealMediumTest, ReadsAnyRangePastTheCacheAndPadsIt) {
  std::string contents;
  for (int i = 0; contents.size() < 9000; ++i) contents += std::to_string(i);
  PutDurableFile(*medium_, path_, contents);
  const std::string padded = contents + std::string(9000, '\0');
  PaddedReader reader(*medium_, path_, OpenMode::kReadDirect);
  for (const size_t offset : {0, 1, 4095, 4096, 8999, 12288}) {
    for (const size_t size : {1, 4096, 5000}) {
      std::string found(size, '.');
      EXPECT_EQ(Must(reader.Read(offset, found)),
                offset + size <= contents.size());
      EXPECT_EQ(found, padded.substr(offset, size));
    }
  }
}

TEST_P(RealMediumTest, LocksADirectoryUntilItIsClosed) {
  const std::string& folder = directory_.path();
  auto holder = Must(medium_->OpenDirectory(folder, true));
  EXPECT_OK(
      medium_->OpenDirectory(folder, false));  // Closing it frees nothing.
  EXPECT_TRUE(Fails(medium_->OpenDirectory(folder, true),
                    absl::StatusCode::kUnavailable, "in use"));
  holder.reset();
  EXPECT_OK(medium_->OpenDirectory(folder, true));
}

// /dev/shm is tmpfs, which never has DAX. Nothing is created there.
constexpr char kInMemory[] = "/dev/shm/firmlog-absent/journal";

TEST(OpenMedium, RefusesDaxWithoutDaxAndChangesNothing) {
#ifdef __x86_64__
  constexpr char kCause[] = "MAP_SYNC";
#else
  constexpr char kCause[] = "only for x86-64";
#endif
  EXPECT_TRUE(Fails(OpenMedium(MediumKind::kDax, kInMemory),
                    absl::StatusCode::kFailedPrecondition, kCause));
  EXPECT_FALSE(std::filesystem::exists("/dev/shm/firmlog-absent"));
}

TEST(OpenMedium, SaysWhatEachMediumSurvives) {
  const MediumTraits in_memory =
      Must(OpenMedium(MediumKind::kAuto, kInMemory))->traits();
  EXPECT_EQ(in_memory.name, "block");
  EXPECT_FALSE(in_memory.survives_power_loss);
  EXPECT_FALSE(in_memory.remark.empty());

  const test::TempDir directory;
  const auto traits = [&](MediumKind kind) {
    return Must(OpenMedium(kind, directory.path()))->traits();
  };
  EXPECT_EQ(traits(MediumKind::kEmulated).name, "emulated");
  EXPECT_FALSE(traits(MediumKind::kEmulated).survives_power_loss);
  EXPECT_EQ(traits(MediumKind::kBlock).survives_power_loss,
            Filesystem::Of(directory.path()).Doubt().empty());
  EXPECT_EQ(Must(OpenMedium(MediumKind::kBlock, directory.path()))
                ->DoubtAbout(kInMemory),
            std::string("the filesystem of ") + kInMemory + " is in memory");
}

TEST(Filesystem, IsTrustedOnlyIfItIsLocalAndItsSyncsReachTheDisk) {
  EXPECT_EQ(Filesystem::Of(kInMemory).type, "tmpfs");
  const auto doubt = [](uint32_t magic, const char* type, const char* options) {
    return Filesystem{magic, type, options}.Doubt();
  };
  EXPECT_EQ(doubt(EXT4_SUPER_MAGIC, "ext4", "rw,discard"), "");
  EXPECT_EQ(doubt(OVERLAYFS_SUPER_MAGIC, "overlay", "rw,workdir=/volatile"),
            "");
  for (const char* options :
       {"rw,volatile", "fsync=volatile,rw", "rw,upperdir=/dev/shm"}) {
    EXPECT_NE(doubt(OVERLAYFS_SUPER_MAGIC, "overlay", options), "") << options;
  }
  EXPECT_NE(doubt(EXT4_SUPER_MAGIC, "ext4", "rw,nobarrier"), "");
  EXPECT_TRUE(doubt(NFS_SUPER_MAGIC, "nfs4", "rw").starts_with("is nfs4,"));
  EXPECT_NE(doubt(V9FS_MAGIC, "", ""), "");
}

TEST(LockFile, ExcludesOthersAndLeavesItsDirectoryAsItWas) {
  const test::TempDir directory;
  const auto medium = Must(OpenMedium(MediumKind::kBlock, directory.path()));
  auto holder = Must(LockFile::Acquire(directory.path()));
  EXPECT_TRUE(Fails(LockFile::Acquire(directory.path()),
                    absl::StatusCode::kUnavailable, "in use"));
  EXPECT_TRUE(Must(medium->List(directory.path())).empty());
  holder.reset();
  EXPECT_TRUE(std::filesystem::is_empty(directory.path()));

  // As a killed process leaves it.
  PutDurableFile(*medium, directory / "firmlog.lock", "");
  EXPECT_OK(LockFile::Acquire(directory.path()));
  EXPECT_FALSE(std::filesystem::is_empty(directory.path()));
}

TEST(OpenMedium, RefusesLibpmemsOverrides) {
  for (const char* name : {"PMEM_IS_PMEM_FORCE", "PMEM_NO_FLUSH"}) {
    setenv(name, "1", 1);
    for (const MediumKind kind : {MediumKind::kAuto, MediumKind::kDax,
                                  MediumKind::kBlock, MediumKind::kEmulated}) {
      EXPECT_TRUE(Fails(OpenMedium(kind, kInMemory),
                        absl::StatusCode::kFailedPrecondition, name));
    }
    unsetenv(name);
  }
}

TEST(Mapping, AMirrorHasNoSeam) {
  constexpr size_t kSize = 64 << 10;
  const Mapping mirror = Must(Mapping::Mirrored(kSize));
  StoreBytes("seam", mirror.data() + kSize - 2);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  EXPECT_EQ(std::string_view(mirror.data(), 2), "am");
}

}  // namespace
}  // namespace firmlog::pmem
