#include "server/engine/store/replica_file.h"

#include <bit>
#include <utility>

#include "pmem/check.h"
#include "server/engine/base/entropy.h"

namespace firmlog::engine {

absl::Status ReplicaFile::Create(pmem::Medium& medium,
                                 const std::string& journal_dir,
                                 const pmem::StoreId& store,
                                 const ReplicaMarks& marks) {
  FIRMLOG_RETURN_IF_ERROR(medium.CreateDirectory(journal_dir));
  FIRMLOG_ASSIGN_OR_RETURN(const auto directory,
                           medium.OpenDirectory(journal_dir, /*lock=*/false));
  const std::string draft = PathIn(journal_dir) + ".new";
  FIRMLOG_RETURN_IF_ERROR(pmem::ControlBlock::Create(
      medium, draft, store, std::bit_cast<pmem::ControlBlock::Value>(marks)));
  FIRMLOG_RETURN_IF_ERROR(directory->Sync());
  FIRMLOG_RETURN_IF_ERROR(medium.Rename(draft, PathIn(journal_dir)));
  return directory->Sync();
}

absl::StatusOr<std::unique_ptr<ReplicaFile>> ReplicaFile::Open(
    pmem::Medium& medium, const std::string& journal_dir,
    const pmem::StoreId& store) {
  const std::string path = PathIn(journal_dir);
  if (absl::IsNotFound(medium.FileSize(path).status())) return nullptr;
  FIRMLOG_ASSIGN_OR_RETURN(auto block,
                           pmem::ControlBlock::Open(medium, path, store));
  return std::make_unique<ReplicaFile>(store, std::move(block));
}

ReplicaMarks ReplicaFile::marks() const {
  const std::lock_guard lock(mutex_);
  return std::bit_cast<ReplicaMarks>(block_.value());
}

absl::Status ReplicaFile::Update(
    absl::FunctionRef<void(ReplicaMarks&)> change) {
  const std::lock_guard lock(mutex_);
  auto marks = std::bit_cast<ReplicaMarks>(block_.value());
  change(marks);
  return block_.Write(std::bit_cast<pmem::ControlBlock::Value>(marks));
}

uint64_t NewMemberId() { return Entropy(std::nullopt).Next() | 1; }

}  // namespace firmlog::engine
