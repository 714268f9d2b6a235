// The file that makes a directory a backup. Beside it is a copy of the archive.
//
//   manifest = FileHeader, SnapshotInfo, page..., SnapshotSegment..., u32 crc

#ifndef FIRMLOG_SERVER_TOOLS_MANIFEST_H_
#define FIRMLOG_SERVER_TOOLS_MANIFEST_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pmem/medium.h"
#include "server/engine/format/levels.h"
#include "server/engine/snapshot/snapshot_format.h"

namespace firmlog::tools {

struct Manifest {
  static std::string PathIn(const std::string& directory) {
    return directory + "/" + engine::kBackupManifestName;
  }
  // kNotFound if there is none, and kDataLoss if it is damaged.
  static absl::StatusOr<Manifest> Read(pmem::Medium& medium,
                                       const std::string& directory);
  // The file's contents are durable when it returns.
  // Programs below `min_level` will refuse it.
  absl::Status Write(pmem::Medium& medium, const std::string& path,
                     uint32_t min_level = engine::kFirstLevel) const;

  engine::SnapshotInfo info;
  engine::SnapshotSink::Pages pages;
  std::vector<engine::SnapshotSegment> files;
};

}  // namespace firmlog::tools

#endif  // FIRMLOG_SERVER_TOOLS_MANIFEST_H_
