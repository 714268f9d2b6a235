// Keeps the commands that rewrite a store away from a member of a group.

#ifndef FIRMLOG_SERVER_TOOLS_STANDALONE_H_
#define FIRMLOG_SERVER_TOOLS_STANDALONE_H_

#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_format.h"
#include "pmem/check.h"
#include "pmem/medium.h"
#include "server/engine/base/options.h"
#include "server/engine/store/replica_file.h"

namespace firmlog::tools {

// The group counts on a member to have the same entries as the others, and to
// keep its promises. The default journal is looked at too, as `options` may
// name a new one.
inline absl::Status CheckStandalone(pmem::Medium& medium,
                                    const engine::Options& options) {
  const engine::Options usual{.data_dir = options.data_dir};
  for (const std::string& journal :
       {options.JournalDir(), usual.JournalDir()}) {
    const std::string mark = engine::ReplicaFile::PathIn(journal);
    const absl::Status found = medium.FileSize(mark).status();
    if (absl::IsNotFound(found)) continue;
    FIRMLOG_RETURN_IF_ERROR(found);
    return absl::FailedPreconditionError(absl::StrFormat(
        "%s belongs to a member of a group, whose store must match the "
        "others': empty its data and journal directories, and it will copy "
        "the leader's. To take it out of the group for good, remove %s",
        journal, mark));
  }
  return absl::OkStatus();
}

}  // namespace firmlog::tools

#endif  // FIRMLOG_SERVER_TOOLS_STANDALONE_H_
