// The one seam through which everything reaches storage.
//
// Failures: kNotFound for a missing path, kResourceExhausted for a full disk,
// kDataLoss for a file that ends too early, and kInternal for any failed sync
// or barrier. Every message names its path. See also IsUnreadable().

#ifndef FIRMLOG_PMEM_MEDIUM_H_
#define FIRMLOG_PMEM_MEDIUM_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace firmlog::pmem {

inline constexpr size_t kLineBytes = 64;
inline constexpr size_t kBlockBytes = 4096;

constexpr uint64_t AlignDown(uint64_t value, uint64_t power_of_two) {
  return value & ~(power_of_two - 1);
}
constexpr uint64_t AlignUp(uint64_t value, uint64_t power_of_two) {
  return AlignDown(value + power_of_two - 1, power_of_two);
}

// A barrier may wait for all that its device has been given, so bulk writes
// beside a journal are synced in pieces of this size.
inline constexpr size_t kMaxUnsyncedBytes = size_t{1} << 20;

// Whether the failure is the device's, or a checksum's in the filesystem, and
// so of certain bytes. Reading them again is unlikely to help.
bool IsUnreadable(const absl::Status& status);
absl::Status UnreadableError(
    std::string_view message,
    absl::StatusCode code = absl::StatusCode::kInternal);
// Whether a kResourceExhausted is for lack of descriptors, and not of space.
bool IsOutOfDescriptors(const absl::Status& status);

// A file of fixed size whose space is already written. Offsets, sizes and the
// addresses of written bytes are multiples of the medium's unit. Any part of a
// write may be durable at once; all of it is after the same thread's Barrier().
// One thread at a time.
class Region {
 public:
  virtual ~Region() = default;

  virtual uint64_t size() const = 0;

  virtual absl::Status Write(uint64_t offset, std::string_view bytes) = 0;
  virtual absl::Status Zero(uint64_t offset, uint64_t size) = 0;
  // Includes in the next barrier what an earlier process left in this range.
  virtual absl::Status Adopt(uint64_t offset, uint64_t size) = 0;
  // After a failure nothing is known of the writes before it. Never retry.
  virtual absl::Status Barrier() = 0;
  // Write() then Barrier(), for a region with no other unsynced write.
  virtual absl::Status Persist(uint64_t offset, std::string_view bytes) {
    const absl::Status status = Write(offset, bytes);
    return status.ok() ? Barrier() : status;
  }

  // Offset, size and address are multiples of kBlockBytes on every medium.
  virtual absl::Status Read(uint64_t offset, std::span<char> out) = 0;
};

// An ordinary file behind the page cache. Thread-safe.
class File {
 public:
  virtual ~File() = default;

  // Returns how many bytes there were, fewer than asked only at the end.
  virtual absl::StatusOr<size_t> Read(uint64_t offset, std::span<char> out) = 0;
  virtual absl::Status Write(uint64_t offset, std::string_view bytes) = 0;
  // Write() to written bytes of the first block, with no system call where that
  // is safe. One thread at a time.
  virtual absl::Status WriteMapped(uint64_t offset, std::string_view bytes) {
    return Write(offset, bytes);
  }
  virtual absl::Status Truncate(uint64_t size) = 0;
  // Gives the range's space back, where the filesystem can. It may then read as
  // zeros.
  virtual void Discard(uint64_t offset, uint64_t size) = 0;
  // A hint that shortens a later Sync().
  virtual void StartWriteback() = 0;
  // Never retry a failure.
  virtual absl::Status Sync() = 0;

  // kNotFound if its path no longer leads to it. Writes succeed all the same.
  virtual absl::StatusOr<uint64_t> SizeAtPath() = 0;
  // Whether the process can spare its descriptor, and that many more.
  virtual bool MayStayOpenWith(size_t others) const = 0;
};

// An open directory, locked against other processes if it was asked to be.
// Thread-safe.
class Directory {
 public:
  virtual ~Directory() = default;

  // Makes created, renamed and removed names durable.
  virtual absl::Status Sync() = 0;
  virtual absl::StatusOr<uint64_t> FreeBytes() = 0;
  // Whether its path still leads to it.
  virtual bool IsAtPath() const { return true; }
  // Tells filesystems apart.
  virtual uint64_t device() const { return 0; }
  // Tells it from a copy, but not from one of its whole filesystem.
  virtual uint64_t fingerprint() const { return 0; }
};

struct MediumTraits {
  std::string_view name;
  // kLineBytes where aligned 8-byte stores are atomic; else kBlockBytes, and a
  // torn block may hold anything.
  size_t unit_bytes = 0;
  // False if a barrier only protects against a crash of the process.
  bool survives_power_loss = false;
  // What an operator should know, such as why it is not power-safe.
  std::string remark;

  bool byte_addressable() const { return unit_bytes == kLineBytes; }
};

enum class OpenMode : uint8_t {
  kRead,
  kReadDirect,  // Past the page cache, where the filesystem allows that.
  kWrite,
  kCreate,  // For writing, and it creates the file if it is missing.
};

// Thread-safe. It must outlive what it opens.
class Medium {
 public:
  virtual ~Medium() = default;

  virtual const MediumTraits& traits() const = 0;
  // Why a power cut may take synced files from `directory`, which need not
  // exist yet. Empty if there is no such doubt.
  virtual std::string DoubtAbout(const std::string& /*directory*/) const {
    return "";
  }

  // Opens a file that was filled through OpenFile(), and pre-faults it.
  virtual absl::StatusOr<std::unique_ptr<Region>> OpenRegion(
      const std::string& path) = 0;
  // kDataLoss if the file of an open region is no longer at its path, or has
  // changed size. Writes to it may succeed all the same, and be lost.
  virtual absl::Status CheckRegions() const { return absl::OkStatus(); }
  virtual absl::StatusOr<std::unique_ptr<File>> OpenFile(
      const std::string& path, OpenMode mode) = 0;
  // File::Sync() for each, but quicker.
  virtual absl::Status SyncFiles(std::span<File* const> files) = 0;
  // With `lock`, a directory that is locked already gives kUnavailable.
  virtual absl::StatusOr<std::unique_ptr<Directory>> OpenDirectory(
      const std::string& path, bool lock) = 0;
  // Whether both paths lead to one directory, which cannot be locked twice.
  virtual bool IsSameDirectory(const std::string& one,
                               const std::string& other) {
    return one == other;
  }

  // Creates a directory and its missing parents, durably.
  virtual absl::Status CreateDirectory(const std::string& path) = 0;
  virtual absl::StatusOr<std::vector<std::string>> List(
      const std::string& directory) = 0;
  virtual absl::StatusOr<uint64_t> FileSize(const std::string& path) = 0;
  virtual absl::Status Rename(const std::string& from,
                              const std::string& to) = 0;
  // A missing file is no error.
  virtual absl::Status Remove(const std::string& path) = 0;
};

enum class MediumKind : uint8_t { kAuto, kDax, kBlock, kEmulated };

// The real medium for regions in `directory`, which need not exist yet. A kind
// asked for by name is granted or refused, never replaced. Changes nothing.
absl::StatusOr<std::unique_ptr<Medium>> OpenMedium(
    MediumKind kind, const std::string& directory);

}  // namespace firmlog::pmem

#endif  // FIRMLOG_PMEM_MEDIUM_H_
