#include "pmem/unsynced_files.h"

#include <utility>
#include <vector>

#include "pmem/check.h"

namespace firmlog::pmem {

File* UnsyncedFiles::Find(const std::string& path) const {
  const auto found = files_.find(path);
  return found == files_.end() ? nullptr : found->second.get();
}

absl::StatusOr<File*> UnsyncedFiles::Open(const std::string& path,
                                          OpenMode mode) {
  if (File* const held = Find(path)) return held;
  auto file = medium_->OpenFile(path, mode);
  if (absl::IsResourceExhausted(file.status()) && !files_.empty()) {
    FIRMLOG_RETURN_IF_ERROR(Sync());
    file = medium_->OpenFile(path, mode);
  }
  FIRMLOG_RETURN_IF_ERROR(file.status());
  if (!(*file)->MayStayOpenWith(files_.size())) FIRMLOG_RETURN_IF_ERROR(Sync());
  return files_.emplace(path, *std::move(file)).first->second.get();
}

absl::Status UnsyncedFiles::Sync() {
  std::vector<File*> files;
  files.reserve(files_.size());
  for (const auto& [path, file] : files_) files.push_back(file.get());
  if (failure_.ok()) failure_ = medium_->SyncFiles(files);
  files_.clear();
  return failure_;
}

}  // namespace firmlog::pmem
