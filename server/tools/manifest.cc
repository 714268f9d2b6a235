#include "server/tools/manifest.h"

#include <algorithm>
#include <memory>
#include <span>

#include "absl/strings/str_format.h"
#include "pmem/bytes.h"
#include "pmem/check.h"
#include "pmem/digest.h"
#include "server/engine/state/row_checks.h"

namespace firmlog::tools {

absl::StatusOr<Manifest> Manifest::Read(pmem::Medium& medium,
                                        const std::string& directory) {
  const std::string path = PathIn(directory);
  const auto size = medium.FileSize(path);
  if (absl::IsNotFound(size.status())) {
    return absl::NotFoundError(
        absl::StrFormat("%s holds no finished backup", directory));
  }
  FIRMLOG_RETURN_IF_ERROR(size.status());
  FIRMLOG_ASSIGN_OR_RETURN(const auto file,
                           medium.OpenFile(path, pmem::OpenMode::kRead));
  const absl::Status damaged =
      absl::DataLossError(absl::StrFormat("corrupt: %s is damaged", path));
  uint64_t offset = 0;
  uint32_t crc = 0;
  const auto take = [&](auto& value) -> absl::Status {
    const std::span<char> out(reinterpret_cast<char*>(&value), sizeof(value));
    FIRMLOG_ASSIGN_OR_RETURN(const size_t got, file->Read(offset, out));
    offset += got;
    crc = pmem::Crc32c(crc, {out.data(), got});
    return got == out.size() ? absl::OkStatus() : damaged;
  };

  pmem::FileHeader header{};
  FIRMLOG_RETURN_IF_ERROR(take(header));
  FIRMLOG_ASSIGN_OR_RETURN(const pmem::FileLabel label,
                           pmem::ParseFileHeader(pmem::BytesOf(header), path));
  if (label.kind != pmem::FileKind::kBackup) return damaged;
  Manifest manifest;
  FIRMLOG_RETURN_IF_ERROR(take(manifest.info));
  while (manifest.pages.size() < manifest.info.page_count) {
    manifest.pages.push_back(std::make_unique<pmem::Page>());
    FIRMLOG_RETURN_IF_ERROR(take(*manifest.pages.back()));
  }
  while (manifest.files.size() < manifest.info.file_count) {
    FIRMLOG_RETURN_IF_ERROR(take(manifest.files.emplace_back()));
  }
  const uint32_t expected = crc;
  uint32_t stored = 0;
  FIRMLOG_RETURN_IF_ERROR(take(stored));
  if (stored != expected || offset != *size ||
      !engine::BlockLayout::IsValid(manifest.info.archive_block_bytes)) {
    return damaged;
  }
  return manifest;
}

absl::Status Manifest::Write(pmem::Medium& medium, const std::string& path,
                             uint32_t min_level) const {
  FIRMLOG_ASSIGN_OR_RETURN(const auto file,
                           medium.OpenFile(path, pmem::OpenMode::kCreate));
  uint64_t offset = 0;
  uint32_t crc = 0;
  const auto put = [&](const auto& value) {
    const std::string_view bytes = pmem::BytesOf(value);
    crc = pmem::Crc32c(crc, bytes);
    offset += bytes.size();
    return file->Write(offset - bytes.size(), bytes);
  };
  FIRMLOG_RETURN_IF_ERROR(put(pmem::MakeFileHeader(
      {.kind = pmem::FileKind::kBackup, .store = info.store},
      std::max(engine::LevelOfPages(pages), min_level))));
  FIRMLOG_RETURN_IF_ERROR(put(info));
  for (const auto& page : pages) FIRMLOG_RETURN_IF_ERROR(put(*page));
  for (const auto& each : files) FIRMLOG_RETURN_IF_ERROR(put(each));
  const uint32_t sum = crc;
  FIRMLOG_RETURN_IF_ERROR(put(sum));
  FIRMLOG_RETURN_IF_ERROR(file->Truncate(offset));
  return file->Sync();
}

}  // namespace firmlog::tools
