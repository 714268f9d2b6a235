// The daemon on a small filesystem of the test's own, which really fills.

#include <fcntl.h>
#include <sys/mount.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <optional>
#include <thread>

#include "tests/ring/ring_clients.h"
#include "tests/server/rpc.h"
#include "tests/support/eventually.h"

namespace firmlog::test {
namespace {

// The journal takes 16 MiB of it, and as much again must stay free.
constexpr int64_t kVolumeBytes = 64 * kMiB;
constexpr size_t kBodyBytes = 50'000;

struct Volume {
  std::string filesystem;
  std::string medium;
};

class FullDiskTest : public testing::TestWithParam<Volume> {
 protected:
  void SetUp() override {
    if (!MakeMountsPrivate()) {
      GTEST_SKIP() << "mounting a filesystem needs root, with CAP_SYS_ADMIN";
    }
    std::filesystem::create_directory(daemon_.data_dir());
    if (const ProcessResult result = Mount(); result.exit_code != 0) {
      GTEST_SKIP() << "cannot make the filesystem: " << result.err;
    }
    Start();
    rpc_->Create("log");
  }
  void TearDown() override { umount2(daemon_.data_dir().c_str(), MNT_DETACH); }

  void Start() {
    daemon_.Start();
    rpc_.emplace(daemon_.address());
  }

  // Takes every free block, the ones reserved for root included.
  void FillFromAnotherFile() const {
    const pmem::UniqueFd file(open(
        filler().c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
    const std::string block(1024, 'f');
    // A sync gives back what the filesystem had set aside for delayed writes.
    for (bool grew = true; std::exchange(grew, false); syncfs(file.get())) {
      while (write(file.get(), block.data(), block.size()) > 0) grew = true;
      ASSERT_EQ(errno, ENOSPC);
    }
  }
  std::string filler() const { return daemon_.data_dir() + "/filler"; }

  // The next record of "log".
  absl::Status AppendNext() {
    const auto result = rpc_->Append("log", {BodyOf(next_lsn_)});
    if (result.ok()) {
      EXPECT_EQ(result->first_lsn(), next_lsn_++);
    }
    return result.status();
  }
  void AppendUntilRefused() {
    absl::Status status;
    for (size_t i = 0; i < kVolumeBytes / kBodyBytes && status.ok(); ++i) {
      status = AppendNext();
    }
    EXPECT_TRUE(Refused(status, Reason::kDiskFull));
  }
  bool AppendsResume() {
    return Eventually([this] { return AppendNext().ok(); });
  }
  absl::Status TrimBefore(uint64_t lsn) {
    first_lsn_ = lsn;
    return rpc_
        ->Call(&Stub::Trim, "log: 'log' before_lsn: " + std::to_string(lsn))
        .status();
  }

  void ExpectExactlyWhatWasAcknowledged() {
    const Bodies bodies = Must(rpc_->Read("log: 'log'"));
    ASSERT_EQ(bodies.size(), next_lsn_ - first_lsn_);
    for (size_t i = 0; i < bodies.size(); ++i) {
      ASSERT_TRUE(bodies[i] == BodyOf(first_lsn_ + i)) << first_lsn_ + i;
    }
  }

  // Compression would soon make room again.
  TestDaemon daemon_{{.medium = GetParam().medium,
                      .flags = {"--compress=off"},
                      .start = false}};
  std::optional<Rpc> rpc_;
  uint64_t first_lsn_ = 1;
  uint64_t next_lsn_ = 1;

 private:
  static std::string BodyOf(uint64_t lsn) {
    std::string body = std::to_string(lsn);
    body.resize(kBodyBytes, static_cast<char>('a' + lsn % 26));
    return body;
  }

  ProcessResult Mount() const {
    if (GetParam().filesystem == "tmpfs") {
      return RunProcess({"mount", "-t", "tmpfs", "-o",
                         "size=" + std::to_string(kVolumeBytes), "firmlog",
                         daemon_.data_dir()});
    }
    const std::string image = daemon_.dir() / "image";
    std::ofstream(image).close();
    std::filesystem::resize_file(image, kVolumeBytes);
    const ProcessResult made = RunProcess({"mkfs.ext4", "-b", "4096", image});
    if (made.exit_code != 0) return made;
    return RunProcess({"mount", "-o", "loop", image, daemon_.data_dir()});
  }
};

TEST_P(FullDiskTest, FilledByAnotherFileItRefusesOnlyAppendsAndThenResumes) {
  rpc_->Create("doomed");
  ASSERT_OK(rpc_->Append("doomed", {"x"}));
  for (int i = 0; i < 100; ++i) ASSERT_OK(AppendNext());
  {
    const std::jthread filling([this] { FillFromAnotherFile(); });
    AppendUntilRefused();
  }
  RingClient ring(daemon_.socket_path());
  EXPECT_TRUE(Refused(ring.Append("log", "x"), Reason::kDiskFull));
  EXPECT_TRUE(Must(rpc_->Call(&Stub::GetInfo, "")).disk_full());
  EXPECT_TRUE(daemon_.process().WaitForErr("refusing appends"));

  ExpectExactlyWhatWasAcknowledged();
  EXPECT_OK(rpc_->Call(&Stub::SetCursor, "log: 'log' cursor: 'c' next_lsn: 9"));
  const uint64_t token =
      Must(rpc_->Call(&Stub::Fence, "log: 'doomed'")).fence_token();
  EXPECT_OK(rpc_->Call(&Stub::DeleteLog,
                       "log: 'doomed' fence_token: " + std::to_string(token)));
  EXPECT_OK(TrimBefore(9));
  ExpectExactlyWhatWasAcknowledged();

  std::filesystem::remove(filler());
  ASSERT_TRUE(AppendsResume()) << daemon_.process().err();
  AppendUntilRefused();
  ExpectExactlyWhatWasAcknowledged();
  EXPECT_EQ(daemon_.Stop(), 0) << daemon_.process().err();
}

TEST_P(FullDiskTest, FilledByItsOwnRecordsATrimOrADeleteMakesRoom) {
  AppendUntilRefused();
  ExpectExactlyWhatWasAcknowledged();
  ASSERT_OK(TrimBefore(next_lsn_ - 10));
  ASSERT_TRUE(AppendsResume()) << daemon_.process().err();

  AppendUntilRefused();
  ExpectExactlyWhatWasAcknowledged();
  ASSERT_OK(rpc_->Call(&Stub::DeleteLog, "log: 'log'"));
  ASSERT_TRUE(Eventually(
      [this] { return rpc_->Call(&Stub::CreateLog, "log: 'log'").ok(); }));
  first_lsn_ = next_lsn_ = 1;
  ASSERT_TRUE(AppendsResume()) << daemon_.process().err();
  ExpectExactlyWhatWasAcknowledged();
}

TEST_P(FullDiskTest, ItRestartsWithoutAFreeBlock) {
  for (int i = 0; i < 100; ++i) ASSERT_OK(AppendNext());
  daemon_.Kill();
  FillFromAnotherFile();
  Start();
  ExpectExactlyWhatWasAcknowledged();
  EXPECT_TRUE(Refused(AppendNext(), Reason::kDiskFull));

  FillFromAnotherFile();
  EXPECT_OK(TrimBefore(2));
  EXPECT_EQ(daemon_.Stop(), 0) << daemon_.process().err();
  Start();
  ExpectExactlyWhatWasAcknowledged();
  std::filesystem::remove(filler());
  ASSERT_TRUE(AppendsResume()) << daemon_.process().err();
  ExpectExactlyWhatWasAcknowledged();
}

INSTANTIATE_TEST_SUITE_P(Volumes, FullDiskTest,
                         testing::Values(Volume{"tmpfs", "emulated"},
                                         Volume{"ext4", "emulated"},
                                         Volume{"ext4", "block"}),
                         [](const auto& each) {
                           return each.param.filesystem + "_" +
                                  each.param.medium;
                         });

}  // namespace
}  // namespace firmlog::test
