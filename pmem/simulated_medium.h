// A medium in memory that crashes on request. Everything follows from one seed.
//
// The fault model. After a power loss:
//  - byte-addressable regions keep any subset of their unsynced 8-byte words;
//  - block regions keep any subset of their unsynced 512-byte sectors, and a
//    sector of a block that was being written may hold garbage;
//  - files keep any subset of their unsynced sectors, truncations and holes,
//    and may have grown without their data;
//  - directories keep any subset of their unsynced creations, renames and
//    removals.
// A process crash keeps everything visible and makes nothing durable. What it
// leaves in a byte-addressable region stays unsynced until it is adopted.

#ifndef FIRMLOG_PMEM_SIMULATED_MEDIUM_H_
#define FIRMLOG_PMEM_SIMULATED_MEDIUM_H_

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "pmem/medium.h"

namespace firmlog::pmem {

// Thread-safe, but deterministic only under one thread.
class SimulatedMedium final : public Medium {
 public:
  enum class Operation : uint8_t {
    kRead,
    kWrite,
    kZero,
    kAdopt,
    kBarrier,  // Also a file's sync.
    kDirectorySync,
    kChangeName,
  };
  enum class Verdict : uint8_t {
    kProceed,
    kIgnore,  // Reports success and does nothing: a bug or a lying disk.
    kFail,    // An I/O error. A write may have been made in part.
    kCrash,   // Like kFail, and all else fails until a restart.
  };
  // Called with no lock held before each operation, so it may use the medium.
  using Hook = std::function<Verdict(Operation, const std::string& path)>;

  SimulatedMedium(size_t unit_bytes, uint64_t seed);
  ~SimulatedMedium() override;

  void SetHook(Hook hook) { hook_ = std::move(hook); }
  // Writes that need more space than this fail.
  void SetFreeBytes(uint64_t bytes);
  // As if a writeback of the file had failed, and another process had been
  // told. The next Sync() fails only for those who have it open now.
  void FailWriteback(const std::string& path);
  // The file's block with this byte can no longer be read, or written in part.
  void MakeUnreadable(const std::string& path, uint64_t offset);

  // Makes every operation fail until a restart.
  void Crash();
  bool crashed() const;
  // These need everything that was opened to be closed.
  void RestartProcess();
  void RestartAfterPowerLoss();

  // The visible content of a file; and replacing it durably, as rot does.
  std::string Contents(const std::string& path) const;
  void SetContents(const std::string& path, std::string contents);

  const MediumTraits& traits() const override { return traits_; }
  absl::StatusOr<std::unique_ptr<Region>> OpenRegion(
      const std::string& path) override;
  absl::StatusOr<std::unique_ptr<File>> OpenFile(const std::string& path,
                                                 OpenMode mode) override;
  absl::Status SyncFiles(std::span<File* const> files) override;
  absl::StatusOr<std::unique_ptr<Directory>> OpenDirectory(
      const std::string& path, bool lock) override;
  absl::Status CreateDirectory(const std::string& path) override;
  absl::StatusOr<std::vector<std::string>> List(
      const std::string& directory) override;
  absl::StatusOr<uint64_t> FileSize(const std::string& path) override;
  absl::Status Rename(const std::string& from, const std::string& to) override;
  absl::Status Remove(const std::string& path) override;

 private:
  struct Inode;
  class Handle;
  class SimulatedRegion;
  class SimulatedFile;
  class SimulatedDirectory;
  using Names = std::map<std::string, std::shared_ptr<Inode>>;

  // Either name may be empty. A rename has both.
  struct NameChange {
    std::string removed;
    std::string added;
    std::shared_ptr<Inode> inode;

    void ApplyTo(Names& names) const;
  };

  // Asks the hook, then runs `act(whole)` under the lock. `whole` is false for
  // a write that is cut short; no other operation runs then.
  template <typename Act>
  absl::Status Run(Operation operation, const std::string& path, Act act);
  absl::StatusOr<std::shared_ptr<Inode>> Find(const std::string& path) const;
  void ChangeName(NameChange change);
  void SyncNames(const std::string& directory);
  void Tear(Inode& inode);

  const MediumTraits traits_;
  Hook hook_;

  mutable std::mutex mutex_;
  std::mt19937_64 random_;
  bool crashed_ = false;
  uint64_t free_bytes_ = uint64_t{1} << 50;
  std::set<std::string> directories_;
  std::set<std::string> locked_;
  Names names_;
  Names durable_names_;
  std::vector<NameChange> unsynced_names_;
};

}  // namespace firmlog::pmem

#endif  // FIRMLOG_PMEM_SIMULATED_MEDIUM_H_
