// Writing damaged archive files anew, with gaps where records are lost.

#ifndef FIRMLOG_SERVER_TOOLS_MEND_H_
#define FIRMLOG_SERVER_TOOLS_MEND_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "pmem/medium.h"
#include "server/engine/archive/archive_files.h"

namespace firmlog::tools {

// Has `fill` write a new file, syncs that, and renames it to `path`. The caller
// syncs the directory.
absl::Status ReplaceFile(pmem::Medium& medium, const std::string& path,
                         absl::FunctionRef<absl::Status(pmem::File&)> fill);

// Replaces each of the log's damaged files, after calling `before` with its
// path. Every intact frame keeps its place. The caller syncs the directory.
absl::Status MendLog(
    engine::ArchiveFiles& archive, const engine::LogView& log,
    absl::FunctionRef<absl::Status(const std::string&)> before);

}  // namespace firmlog::tools

#endif  // FIRMLOG_SERVER_TOOLS_MEND_H_
