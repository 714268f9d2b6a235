// Reads what is left of a file that the disk may have lost, in part or whole.

#ifndef FIRMLOG_PMEM_PADDED_READER_H_
#define FIRMLOG_PMEM_PADDED_READER_H_

#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "pmem/medium.h"

namespace firmlog::pmem {

// What is missing, past the end or unreadable reads as zeros, so it is for data
// that has checksums. One thread at a time.
class PaddedReader {
 public:
  // `medium` must outlive it. `mode` is kRead or kReadDirect.
  PaddedReader(Medium& medium, std::string path,
               OpenMode mode = OpenMode::kRead)
      : medium_(medium), path_(std::move(path)), mode_(mode) {}

  // Fills `out`, and returns whether all of it came from the file. A failure,
  // such as a lack of descriptors, says nothing about the file.
  absl::StatusOr<bool> Read(uint64_t offset, std::span<char> out);

  // The first error that IsUnreadable(), if there has been one.
  const absl::Status& unreadable() const { return unreadable_; }

 private:
  absl::StatusOr<size_t> TryRead(uint64_t offset, std::span<char> out);
  absl::StatusOr<bool> ReadByBlock(uint64_t offset, std::span<char> out);

  Medium& medium_;
  const std::string path_;
  OpenMode mode_;
  std::unique_ptr<File> file_;
  absl::Status unreadable_;
  // A disk may take seconds over each, so they are not tried again.
  std::set<uint64_t> bad_blocks_;
};

}  // namespace firmlog::pmem

#endif  // FIRMLOG_PMEM_PADDED_READER_H_
