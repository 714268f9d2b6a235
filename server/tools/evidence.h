// Where a repair keeps its report, and copies of what it is about to change.

#ifndef FIRMLOG_SERVER_TOOLS_EVIDENCE_H_
#define FIRMLOG_SERVER_TOOLS_EVIDENCE_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/tools/inspect.h"
#include "server/tools/offline_store.h"

namespace firmlog::tools {

// Every run of one repair starts from the same checkpoint, and so finds the
// same directory. One thread.
class Evidence {
 public:
  // `medium` must outlive it. `sequence` is the checkpoint's.
  Evidence(pmem::Medium& medium, const engine::StoreFiles& files,
           uint64_t sequence);

  const std::string& path() const { return path_; }
  // An earlier run may have cut off the only other sign of that.
  bool SaysEndLost() const;

  // Each of these two makes the directory, and is durable.
  absl::Status Save(OfflineStore& store, const Report& report);
  absl::Status SaveEndLost();

  // After one of them.
  absl::Status Copy(const engine::SegmentStore& segments,
                    const engine::SegmentId& id);
  absl::Status Sync() { return directory_->Sync(); }

 private:
  absl::Status Create();
  absl::Status NoteEndLost();
  absl::Status Copy(const std::string& path);

  pmem::Medium& medium_;
  const std::string path_;
  std::unique_ptr<pmem::Directory> directory_;
};

}  // namespace firmlog::tools

#endif  // FIRMLOG_SERVER_TOOLS_EVIDENCE_H_
