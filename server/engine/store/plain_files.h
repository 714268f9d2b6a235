// Small steps on ordinary files, which several parts of a store take.

#ifndef FIRMLOG_SERVER_ENGINE_STORE_PLAIN_FILES_H_
#define FIRMLOG_SERVER_ENGINE_STORE_PLAIN_FILES_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "pmem/file_header.h"
#include "pmem/medium.h"

namespace firmlog::engine {

// As much of the file's header as there is.
absl::StatusOr<std::string> ReadHeader(pmem::Medium& medium,
                                       const std::string& path);
absl::StatusOr<pmem::FileLabel> ReadLabel(pmem::Medium& medium,
                                          const std::string& path);
// The store that the file belongs to. Null if it does not say.
std::optional<pmem::StoreId> IdIn(pmem::Medium& medium,
                                  const std::string& path);

absl::StatusOr<std::vector<std::string>> ListIfPresent(
    pmem::Medium& medium, const std::string& directory);

inline std::string DraftOf(const std::string& path) { return path + ".tmp"; }

// Has `fill` write a draft, syncs that, and renames it to `path`. The caller
// syncs the directory.
using FileFiller = absl::FunctionRef<absl::Status(pmem::File&)>;
absl::Status ReplaceFile(pmem::Medium& medium, const std::string& path,
                         FileFiller fill);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_STORE_PLAIN_FILES_H_
