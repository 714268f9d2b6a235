#include "server/cluster/copier.h"

#include <sys/stat.h>

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "server/engine/store/segment_store.h"
#include "server/replication/seeder.h"

namespace firmlog::cluster {
namespace {

// In fail-over timeouts.
constexpr int kDelayAfterOwnFault = 8;
constexpr int kLongestDelay = 64;
// So a copy that keeps failing here takes a small share of the leader's time.
constexpr int kRestPerWork = 10;

// After the disk has filled under a copy. CheckFit() then decides.
constexpr uint64_t kRoomWorthATry = uint64_t{64} << 20;

uint64_t FreeBytesIn(pmem::Medium& medium, const std::string& path) {
  const auto directory = medium.OpenDirectory(path, /*lock=*/false);
  return directory.ok() ? (*directory)->FreeBytes().value_or(0) : 0;
}

// Trimmed records are holes, so sizes would overstate it.
uint64_t BytesTakenIn(pmem::Medium& medium, const std::string& directory) {
  uint64_t bytes = 0;
  for (const std::string& name :
       medium.List(directory).value_or(std::vector<std::string>())) {
    struct stat file{};
    if (stat(absl::StrCat(directory, "/", name).c_str(), &file) == 0) {
      bytes += file.st_blocks * S_BLKSIZE;
    }
  }
  return bytes;
}

}  // namespace

// A Seeder that is asked first whether to begin, and tells its failures from
// the sender's.
class Copier::Sink final : public engine::SnapshotSink {
 public:
  using Check = std::function<absl::Status(const engine::SnapshotInfo&)>;

  Sink(const Copier& copier, const engine::Holdings& holdings, Check check)
      : seeder_(copier.medium_, copier.store_, engine::NewMemberId()),
        check_(std::move(check)) {
    seeder_.Keep(holdings);
  }

  absl::Status Begin(const engine::SnapshotInfo& info, Pages pages) override {
    FIRMLOG_RETURN_IF_ERROR(Note(check_(info)));
    return Note(seeder_.Begin(info, std::move(pages)));
  }
  absl::Status Write(const engine::SegmentPiece& piece,
                     std::string_view bytes) override {
    return Note(seeder_.Write(piece, bytes));
  }
  absl::Status WriteWhole(const engine::WholeFile& whole,
                          std::string bytes) override {
    return Note(seeder_.WriteWhole(whole, std::move(bytes)));
  }
  absl::Status Finish() override { return Note(seeder_.Finish()); }

  bool failed() const { return failed_; }

 private:
  absl::Status Note(absl::Status status) {
    failed_ |= !status.ok();
    return status;
  }

  replication::Seeder seeder_;
  const Check check_;
  bool failed_ = false;
};

absl::StatusOr<uint64_t> Copier::Copy(replication::Restart how,
                                      engine::Holdings holdings, Pull pull) {
  const bool shrinks = how == replication::Restart::kShrink;
  if (how == replication::Restart::kReplace) holdings.files.clear();
  const Clock::time_point began_at = Clock::now();
  for (;; holdings.files.clear()) {
    want_ = {};
    const bool keeps_files = !holdings.files.empty();
    Sink sink(*this, holdings, [&](const engine::SnapshotInfo& info) {
      return CheckFit(info, keeps_files, shrinks);
    });
    absl::StatusOr<uint64_t> bytes = pull(holdings.files, sink);
    // Files that the leader has dropped would stay until the copy's end.
    if (keeps_files && want_.free_bytes != 0) continue;
    if (bytes.ok()) {
      delay_ = {};
      retry_at_ = {};
    } else {
      BackOff(began_at, sink.failed());
      if (want_.free_bytes == 0 && sink.failed() &&
          absl::IsResourceExhausted(bytes.status())) {
        want_ = {store_.data_dir,
                 FreeBytesIn(medium_, store_.data_dir) + kRoomWorthATry};
      }
    }
    return bytes;
  }
}

// A store takes appends while a journal's worth is free. Half of that will do
// for a copy, so that a disk like the full leader's can join and allow a trim.
absl::Status Copier::CheckFit(const engine::SnapshotInfo& info,
                              bool keeps_files, bool must_leave_room) {
  struct Disk {
    std::string directory;
    uint64_t needed;
    uint64_t replaced;
  };
  const uint64_t journal = store_.journal_bytes.value_or(info.journal_bytes);
  const uint64_t state = info.page_count * sizeof(pmem::Page);
  const std::string archive =
      engine::SegmentStore::DirectoryIn(store_.data_dir);
  std::vector<Disk> disks = {
      {archive,
       info.total_bytes - state + (must_leave_room ? journal : journal / 2),
       keeps_files ? 0 : BytesTakenIn(medium_, archive)},
      {store_.JournalDir(), journal + state,
       BytesTakenIn(medium_, store_.JournalDir())}};
  std::vector<std::unique_ptr<pmem::Directory>> opened;
  for (const Disk& disk : disks) {
    FIRMLOG_ASSIGN_OR_RETURN(
        opened.emplace_back(),
        medium_.OpenDirectory(disk.directory, /*lock=*/false));
  }
  if (opened[0]->device() == opened[1]->device()) {
    disks[0].needed += disks[1].needed;
    disks[0].replaced += disks[1].replaced;
    disks.pop_back();
  }
  for (size_t i = 0; i < disks.size(); ++i) {
    const Disk& disk = disks[i];
    FIRMLOG_ASSIGN_OR_RETURN(const uint64_t free, opened[i]->FreeBytes());
    if (disk.needed <= free + disk.replaced) continue;
    want_ = {disk.directory, disk.needed - disk.replaced};
    return absl::ResourceExhaustedError(absl::StrFormat(
        "it does not fit: the disk of %s has %d bytes free, and needs %d",
        Quote(disk.directory), free, want_.free_bytes));
  }
  return absl::OkStatus();
}

void Copier::BackOff(Clock::time_point began_at, bool own_fault) {
  delay_ = std::clamp(2 * delay_,
                      own_fault ? kDelayAfterOwnFault * timeout_ : timeout_ / 2,
                      kLongestDelay * timeout_);
  const Clock::time_point now = Clock::now();
  retry_at_ = now + delay_;
  if (own_fault) {
    retry_at_ = std::max(retry_at_, now + kRestPerWork * (now - began_at));
  }
}

bool Copier::IsDue() const {
  if (Clock::now() >= retry_at_) return true;
  return want_.free_bytes != 0 &&
         FreeBytesIn(medium_, want_.directory) >= want_.free_bytes;
}

}  // namespace firmlog::cluster
