#include "server/engine/store/plain_files.h"

#include "pmem/check.h"

namespace firmlog::engine {

absl::StatusOr<std::string> ReadHeader(pmem::Medium& medium,
                                       const std::string& path) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto file,
                           medium.OpenFile(path, pmem::OpenMode::kRead));
  std::string bytes(sizeof(pmem::FileHeader), '\0');
  FIRMLOG_ASSIGN_OR_RETURN(const size_t size, file->Read(0, bytes));
  bytes.resize(size);
  return bytes;
}

absl::StatusOr<pmem::FileLabel> ReadLabel(pmem::Medium& medium,
                                          const std::string& path) {
  FIRMLOG_ASSIGN_OR_RETURN(const std::string bytes, ReadHeader(medium, path));
  return pmem::ParseFileHeader(bytes, path);
}

std::optional<pmem::StoreId> IdIn(pmem::Medium& medium,
                                  const std::string& path) {
  const auto label = ReadLabel(medium, path);
  return label.ok() ? std::optional(label->store) : std::nullopt;
}

absl::StatusOr<std::vector<std::string>> ListIfPresent(
    pmem::Medium& medium, const std::string& directory) {
  auto names = medium.List(directory);
  if (absl::IsNotFound(names.status())) return std::vector<std::string>();
  return names;
}

absl::Status ReplaceFile(pmem::Medium& medium, const std::string& path,
                         FileFiller fill) {
  const std::string temporary = DraftOf(path);
  FIRMLOG_RETURN_IF_ERROR(medium.Remove(temporary));
  FIRMLOG_ASSIGN_OR_RETURN(const auto file,
                           medium.OpenFile(temporary, pmem::OpenMode::kCreate));
  absl::Status status = fill(*file);
  if (status.ok()) status = file->Sync();
  if (status.ok()) return medium.Rename(temporary, path);
  medium.Remove(temporary).IgnoreError();
  return status;
}

}  // namespace firmlog::engine
