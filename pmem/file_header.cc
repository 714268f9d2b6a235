#include "pmem/file_header.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "pmem/bytes.h"
#include "pmem/check.h"
#include "pmem/digest.h"

namespace firmlog::pmem {
namespace {

constexpr std::array<char, 8> kFileMagic = {'F', 'I', 'R', 'M',
                                            'L', 'O', 'G', '\n'};

uint32_t HeaderCrc(FileHeader header) {
  header.crc = 0;
  return Crc32c(0, BytesOf(header));
}

absl::Status FillFile(Medium& medium, const std::string& path,
                      const FileHeader& header, uint64_t size) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto file,
                           medium.OpenFile(path, OpenMode::kCreate));
  const std::string zeros(std::min<uint64_t>(size, kMaxUnsyncedBytes), '\0');
  for (uint64_t done = 0; done < size; done += zeros.size()) {
    FIRMLOG_RETURN_IF_ERROR(
        file->Write(done, std::string_view(zeros).substr(0, size - done)));
    // These are added while the journal is in use.
    if (header.label.kind == FileKind::kPages && done + zeros.size() < size) {
      FIRMLOG_RETURN_IF_ERROR(file->Sync());
    }
  }
  FIRMLOG_RETURN_IF_ERROR(file->Write(0, BytesOf(header)));
  return file->Sync();
}

}  // namespace

std::string FormatStoreId(const StoreId& id) {
  std::string text;
  for (size_t i = 0; i < id.size(); ++i) {
    if (i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    absl::StrAppendFormat(&text, "%02x", id[i]);
  }
  return text;
}

FileHeader MakeFileHeader(const FileLabel& label, uint32_t version) {
  FileHeader header{.magic = kFileMagic, .version = version, .label = label};
  header.crc = HeaderCrc(header);
  return header;
}

absl::StatusOr<FileLabel> ParseFileHeader(std::string_view bytes,
                                          std::string_view path) {
  const auto damaged = [path] {
    return absl::DataLossError(
        absl::StrFormat("%s is corrupt: its header is damaged", path));
  };
  if (bytes.size() < sizeof(FileHeader)) return damaged();
  const auto header = Load<FileHeader>(bytes.data());
  if (header.magic != kFileMagic) return damaged();
  const bool intact = header.crc == HeaderCrc(header);
  // A later version may checksum its header differently.
  if (header.version > kFormatVersion) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "%s has format version %d, newer than this firmlog's %d: upgrade "
        "firmlog%s",
        path, header.version, kFormatVersion,
        intact ? "" : " (or else its header is damaged)"));
  }
  if (!intact) return damaged();
  if (header.required_features != 0) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "%s needs features (%#x) of a newer format: upgrade firmlog", path,
        header.required_features));
  }
  return header.label;
}

absl::Status CheckFileHeader(std::string_view bytes, const FileLabel& expected,
                             std::string_view path) {
  FIRMLOG_ASSIGN_OR_RETURN(const FileLabel label, ParseFileHeader(bytes, path));
  if (label.store != expected.store) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "%s belongs to another store: to %s, not to %s", path,
        FormatStoreId(label.store), FormatStoreId(expected.store)));
  }
  if (label != expected) {
    return absl::DataLossError(absl::StrFormat(
        "%s is corrupt: its name or size does not match its header", path));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> HasLabel(std::string_view bytes, const FileLabel& expected,
                              std::string_view path) {
  if (bytes.size() < sizeof(FileHeader)) return false;
  const auto header = Load<FileHeader>(bytes.data());
  if (header.magic != kFileMagic || header.crc != HeaderCrc(header))
    return false;
  FIRMLOG_ASSIGN_OR_RETURN(const FileLabel label, ParseFileHeader(bytes, path));
  return label == expected;
}

absl::Status CreateLabelledFile(Medium& medium, const std::string& path,
                                const FileLabel& label, uint64_t size,
                                uint32_t version) {
  const std::string temporary = path + ".tmp";
  FIRMLOG_RETURN_IF_ERROR(medium.Remove(temporary));
  const absl::Status status =
      FillFile(medium, temporary, MakeFileHeader(label, version), size);
  if (status.ok()) return medium.Rename(temporary, path);
  medium.Remove(temporary).IgnoreError();
  return status;
}

absl::StatusOr<std::unique_ptr<Region>> OpenLabelledRegion(
    Medium& medium, const std::string& path, FileKind kind,
    const StoreId& store, uint64_t index) {
  auto region = medium.OpenRegion(path);
  if (absl::IsNotFound(region.status())) {
    return absl::DataLossError(path + " is missing");
  }
  FIRMLOG_RETURN_IF_ERROR(region.status());
  const BlockBuffer block(kBlockBytes);
  FIRMLOG_RETURN_IF_ERROR((*region)->Read(0, block.span()));
  FIRMLOG_RETURN_IF_ERROR(CheckFileHeader(
      block.view(), RegionLabel(kind, store, index, (*region)->size()), path));
  return region;
}

}  // namespace firmlog::pmem
