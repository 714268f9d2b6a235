#include "pmem/page_store.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <string>
#include <vector>

#include "pmem/control_block.h"
#include "tests/pmem/harness.h"

namespace firmlog::pmem {
namespace {

constexpr char kRootPath[] = "/store/control";
constexpr int kLinesPerPage = kBlockBytes / kLineBytes;
// Small, so that the micro-log overflows and files are added.
constexpr PageStore::Options kSmallOptions = {.micro_log_max_lines = 8,
                                              .micro_log_bytes = kBlockBytes,
                                              .min_file_slots = 4};

// The caller's part of each page.
using PageModel = std::vector<std::string>;

ControlBlock::Value RootValue(const PageRoot& root) {
  ControlBlock::Value value{};
  Store(root, value.data());
  return value;
}

std::unique_ptr<SimulatedMedium> NewPageFiles(size_t unit, uint64_t seed) {
  auto medium = NewSimulation(unit, seed);
  const PageRoot root = Must(
      PageStore::Create(*medium, kTestDirectory, kTestStore, kSmallOptions));
  Must(ControlBlock::Create(*medium, kRootPath, kTestStore, RootValue(root)));
  SyncNames(*medium);
  return medium;
}

// One process's use of a page store, with its root in a control block.
class PageUser {
 public:
  absl::Status Open(Medium& medium) {
    FIRMLOG_ASSIGN_OR_RETURN(control_,
                             ControlBlock::Open(medium, kRootPath, kTestStore));
    FIRMLOG_ASSIGN_OR_RETURN(store_,
                             PageStore::Open(medium, kTestDirectory, kTestStore,
                                             kSmallOptions, root(), pages_));
    staged_ = root();
    return absl::OkStatus();
  }

  // Changes `lines` random lines of a page, which may be the next new one.
  void Change(uint32_t id, int lines, std::mt19937_64& random) {
    if (id == pages_.size()) pages_.push_back(std::make_unique<Page>());
    PageChange change{.id = id, .page = pages_[id].get()};
    while (std::popcount(change.dirty_lines) < lines) {
      const size_t line = 1 + random() % (kLinesPerPage - 1);
      change.dirty_lines |= uint64_t{1} << line;
      for (size_t i = 0; i < kLineBytes; i += 8) {
        Store(uint64_t{random()}, &pages_[id]->bytes[line * kLineBytes + i]);
      }
    }
    changes_.push_back(change);
  }

  void ChangeSome(std::mt19937_64& random) {
    const uint32_t end = std::min<size_t>(pages_.size() + random() % 4, 14);
    const uint64_t skip_in_4 = random() % 4;
    const int most_lines = random() % 2 == 0 ? 9 : 30;
    for (uint32_t id = 0; id < end; ++id) {
      if (id == pages_.size() || random() % 4 >= skip_in_4) {
        Change(id, random() % most_lines, random);
      }
    }
  }

  absl::Status Stage() {
    FIRMLOG_RETURN_IF_ERROR(store_->Reserve(changes_.size()));
    FIRMLOG_ASSIGN_OR_RETURN(staged_,
                             store_->Stage(std::exchange(changes_, {})));
    return absl::OkStatus();
  }
  absl::Status PersistRoot() { return control_->Write(RootValue(staged_)); }
  absl::Status Settle() { return store_->Settle(); }

  void Recover(Medium& medium) {
    Must(Open(medium));
    Must(PersistRoot());
    Must(Settle());
  }
  // Returns how many bytes the page store wrote.
  uint64_t Checkpoint() {
    const uint64_t before = store_->bytes_written();
    Must(Stage());
    Must(PersistRoot());
    Must(Settle());
    return store_->bytes_written() - before;
  }

  PageRoot root() const { return Load<PageRoot>(control_->value().data()); }
  PageModel model() const {
    PageModel model;
    for (const auto& page : pages_) {
      model.emplace_back(&page->bytes[kLineBytes], kBlockBytes - kLineBytes);
    }
    return model;
  }

 private:
  std::optional<ControlBlock> control_;
  std::unique_ptr<PageStore> store_;
  std::vector<std::unique_ptr<Page>> pages_;
  std::vector<PageChange> changes_;
  PageRoot staged_;
};

// Recovers and makes checkpoints until the medium crashes. `allowed` holds the
// versions that a recovery may find.
absl::Status RunPageProcess(Medium& medium, std::mt19937_64& random,
                            std::vector<PageModel>& allowed) {
  PageUser user;
  FIRMLOG_RETURN_IF_ERROR(user.Open(medium));
  if (std::ranges::find(allowed, user.model()) == allowed.end()) {
    return absl::DataLossError("the pages are not those of the last root");
  }
  for (;;) {
    FIRMLOG_RETURN_IF_ERROR(user.PersistRoot());
    allowed = {user.model()};
    FIRMLOG_RETURN_IF_ERROR(user.Settle());
    user.ChangeSome(random);
    FIRMLOG_RETURN_IF_ERROR(user.Stage());
    allowed.push_back(user.model());
  }
}

struct PageFaults {
  bool change_medium = false;
  // Operations of this kind, on files with this in their name, do nothing.
  std::optional<Operation> ignored;
  std::string ignored_name;
};

// Crashes 30 processes in turn. Fails if one of them finds the wrong pages.
absl::Status CrashPageStore(size_t unit, uint64_t seed,
                            const PageFaults& faults) {
  std::mt19937_64 random(seed);
  auto medium = NewPageFiles(unit, seed);
  std::vector<PageModel> allowed = {{}};
  for (int process = 0; process < 30; ++process) {
    // Often early enough to fall inside recovery.
    int left = random() % (random() % 2 == 0 ? 30 : 200);
    medium->SetHook([&](Operation operation, const std::string& path) {
      if (operation != Operation::kRead && left-- == 0) return Verdict::kCrash;
      const bool ignore = operation == faults.ignored &&
                          path.find(faults.ignored_name) != std::string::npos;
      return ignore ? Verdict::kIgnore : Verdict::kProceed;
    });
    const absl::Status status = RunPageProcess(*medium, random, allowed);
    if (!medium->crashed()) return status;
    medium->SetHook(nullptr);
    random() % 3 == 0 ? medium->RestartProcess()
                      : medium->RestartAfterPowerLoss();
    if (faults.change_medium && random() % 3 == 0) {
      medium = MoveToOtherMedium(*medium, random());
    }
  }
  return absl::OkStatus();
}

bool SomeCrashLosesPages(size_t unit, const PageFaults& faults) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    if (absl::IsDataLoss(CrashPageStore(unit, seed, faults))) return true;
  }
  return false;
}

using PageStoreTest = UnitTestCase;
INSTANTIATE_TEST_SUITE_P(, PageStoreTest, BothUnits(), UnitName);

TEST_P(PageStoreTest, MatchesAModelThroughCrashes) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    ASSERT_OK(CrashPageStore(GetParam(), seed, {})) << seed;
  }
}

TEST_P(PageStoreTest, MatchesAModelThroughCrashesAndChangesOfMedium) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    ASSERT_OK(CrashPageStore(GetParam(), seed, {.change_medium = true}))
        << seed;
  }
}

TEST_P(PageStoreTest, TheCrashTestNoticesEachMissingStep) {
  const size_t unit = GetParam();
  EXPECT_TRUE(SomeCrashLosesPages(
      unit, {.ignored = Operation::kBarrier, .ignored_name = "pages-"}));
  EXPECT_TRUE(SomeCrashLosesPages(
      unit, {.ignored = Operation::kBarrier, .ignored_name = "control"}));
  EXPECT_TRUE(SomeCrashLosesPages(
      unit, {.ignored = Operation::kZero, .ignored_name = "pages-"}));
  EXPECT_TRUE(
      SomeCrashLosesPages(unit, {.ignored = Operation::kDirectorySync}));
}

TEST(PageStore, TheCrashTestNoticesAnUnsyncedMicroLog) {
  EXPECT_TRUE(SomeCrashLosesPages(
      kLineBytes, {.ignored = Operation::kBarrier, .ignored_name = "micro"}));
}

TEST_P(PageStoreTest, WritesOnlyWhatChanged) {
  std::mt19937_64 random(1);
  const auto medium = NewPageFiles(GetParam(), 1);
  PageUser user;
  user.Recover(*medium);
  for (uint32_t id = 0; id < 200; ++id) user.Change(id, 1, random);
  EXPECT_EQ(user.Checkpoint(), 200 * kBlockBytes);
  EXPECT_EQ(user.Checkpoint(), 0U);

  user.Change(7, kSmallOptions.micro_log_max_lines + 1, random);
  EXPECT_EQ(user.Checkpoint(), kBlockBytes);
  // The page's header and two lines, twice, and the micro-log's own line.
  user.Change(7, 2, random);
  EXPECT_EQ(user.Checkpoint(),
            GetParam() == kLineBytes ? 7 * kLineBytes : kBlockBytes);

  PageUser next;
  next.Recover(*medium);
  EXPECT_TRUE(next.model() == user.model());
}

TEST_P(PageStoreTest, ReusesItsSlots) {
  std::mt19937_64 random(1);
  const auto medium = NewPageFiles(GetParam(), 1);
  PageUser user;
  user.Recover(*medium);
  for (int version = 0; version < 50; ++version) {
    for (uint32_t id = 0; id < 4; ++id) user.Change(id, 20, random);
    user.Checkpoint();
  }
  EXPECT_EQ(user.root().file_count, 2U);
}

TEST_P(PageStoreTest, GoesOnAfterAFullDisk) {
  std::mt19937_64 random(1);
  const auto medium = NewPageFiles(GetParam(), 1);
  PageUser user;
  user.Recover(*medium);
  for (uint32_t id = 0; id < 10; ++id) user.Change(id, 3, random);
  medium->SetFreeBytes(2 * kBlockBytes);
  EXPECT_TRUE(Fails(user.Stage(), absl::StatusCode::kResourceExhausted));
  medium->SetFreeBytes(1 << 20);
  user.Checkpoint();
  PageUser next;
  next.Recover(*medium);
  EXPECT_TRUE(next.model() == user.model());
}

// Older copies of each page lie in free slots, and must not stand in.
TEST_P(PageStoreTest, ReportsRotOrIsUnharmedByIt) {
  std::mt19937_64 random(1);
  const auto medium = NewPageFiles(GetParam(), 1);
  PageModel expected;
  {
    PageUser user;
    user.Recover(*medium);
    for (const int lines : {20, 20, 20}) {
      for (uint32_t id = 0; id < 4; ++id) user.Change(id, lines, random);
      user.Checkpoint();
    }
    expected = user.model();
  }
  int reported = 0;
  for (const char* path : {"/store/pages-0000", "/store/pages-0001"}) {
    const size_t size = medium->Contents(path).size();
    for (size_t slot = kBlockBytes; slot < size; slot += kBlockBytes) {
      // The checksum, the id, the version's ends, padding, and the caller's.
      for (const size_t byte : {0, 4, 8, 15, 40, 64, 4095}) {
        FlipBit(*medium, path, (slot + byte) * 8);
        PageUser user;
        if (const absl::Status status = user.Open(*medium); status.ok()) {
          ASSERT_TRUE(user.model() == expected);
        } else {
          ASSERT_TRUE(Fails(status, absl::StatusCode::kDataLoss, "pages-"));
          ++reported;
        }
        FlipBit(*medium, path, (slot + byte) * 8);
      }
    }
  }
  EXPECT_EQ(reported, 4 * 7);
}

TEST(PageStore, ReportsRotInAMicroLogThatItNeeds) {
  std::mt19937_64 random(1);
  const auto medium = NewPageFiles(kLineBytes, 1);
  {
    PageUser user;
    user.Recover(*medium);
    user.Change(0, 1, random);
    user.Checkpoint();
    user.Change(0, 1, random);
    ASSERT_OK(user.Stage());
    ASSERT_OK(user.PersistRoot());
  }
  ASSERT_OK(PageUser().Open(*medium));
  FlipBit(*medium, "/store/micro-log", (kBlockBytes + 2 * kLineBytes) * 8);
  EXPECT_TRUE(Fails(PageUser().Open(*medium), absl::StatusCode::kDataLoss));
}

TEST_P(PageStoreTest, ReportsAMissingFile) {
  for (const char* path : {"/store/pages-0000", "/store/micro-log"}) {
    const auto medium = NewPageFiles(GetParam(), 1);
    ASSERT_OK(medium->Remove(path));
    EXPECT_TRUE(
        Fails(PageUser().Open(*medium), absl::StatusCode::kDataLoss, path));
  }
}

}  // namespace
}  // namespace firmlog::pmem
