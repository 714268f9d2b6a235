// The header that starts every file of a store, and making region files.

#ifndef FIRMLOG_PMEM_FILE_HEADER_H_
#define FIRMLOG_PMEM_FILE_HEADER_H_

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "pmem/medium.h"

namespace firmlog::pmem {

// The newest that can be read. A file is stamped with the oldest that suffices.
inline constexpr uint32_t kFormatVersion = 2;

using StoreId = std::array<uint8_t, 16>;

// In the usual UUID form.
std::string FormatStoreId(const StoreId& id);

enum class FileKind : uint32_t {
  kIdentity = 1,
  kControl = 2,
  kJournal = 3,
  kPages = 4,
  kMicroLog = 5,
  kArchive = 6,
  kWatermark = 7,
  kTails = 8,
  kBackup = 16,
};

// Which file this is. Written once, and never changed.
struct FileLabel {
  FileKind kind{};
  uint32_t reserved = 0;
  StoreId store{};
  // Their meaning depends on the kind; see docs/format.md.
  std::array<uint64_t, 2> fields{};

  bool operator==(const FileLabel&) const = default;
};

struct FileHeader {
  std::array<char, 8> magic;
  uint32_t version;
  // A reader may ignore an unknown feature of the first kind, but must refuse
  // one of the second.
  uint32_t optional_features;
  uint32_t required_features;
  uint32_t crc;  // Of the header with this field zero.
  FileLabel label;
};
static_assert(sizeof(FileHeader) == 64);

FileHeader MakeFileHeader(const FileLabel& label, uint32_t version = 1);

// kDataLoss if `bytes` do not start with a header, kFailedPrecondition if it is
// of a newer format. `path` is for messages.
absl::StatusOr<FileLabel> ParseFileHeader(std::string_view bytes,
                                          std::string_view path);

// Also fails if the header is not that of `expected`.
absl::Status CheckFileHeader(std::string_view bytes, const FileLabel& expected,
                             std::string_view path);

// For those who look for damage: false if the header is damaged or another
// file's. Fails if it is intact but of a newer format, which must be left
// alone.
absl::StatusOr<bool> HasLabel(std::string_view bytes, const FileLabel& expected,
                              std::string_view path);

// Writes a file of `size` bytes, a header and then zeros, under a temporary
// name, and renames it to `path`. The caller syncs the directory.
absl::Status CreateLabelledFile(Medium& medium, const std::string& path,
                                const FileLabel& label, uint64_t size,
                                uint32_t version = 1);

// The label of a region file, whose first block holds only the header.
constexpr FileLabel RegionLabel(FileKind kind, const StoreId& store,
                                uint64_t index, uint64_t size) {
  return {.kind = kind, .store = store, .fields = {index, size}};
}

// Opens a region file that must exist, with this label and its size intact.
absl::StatusOr<std::unique_ptr<Region>> OpenLabelledRegion(
    Medium& medium, const std::string& path, FileKind kind,
    const StoreId& store, uint64_t index);

}  // namespace firmlog::pmem

#endif  // FIRMLOG_PMEM_FILE_HEADER_H_
