// Writing damaged segments anew, with gaps where records are lost.

#ifndef FIRMLOG_SERVER_TOOLS_MEND_H_
#define FIRMLOG_SERVER_TOOLS_MEND_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "server/engine/archive/readable_archive.h"

namespace firmlog::tools {

// Replaces each of the log's damaged segments, after calling `before` with it.
// Every intact frame keeps its place. The caller syncs the directory.
absl::Status MendLog(
    engine::ReadableArchive& archive, const engine::LogView& log,
    absl::FunctionRef<absl::Status(const engine::SegmentId&)> before);

}  // namespace firmlog::tools

#endif  // FIRMLOG_SERVER_TOOLS_MEND_H_
