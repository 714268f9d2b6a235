// LogService.Backup.

#include <memory>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/v1/firmlog.pb.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"
#include "server/engine/snapshot/snapshot.h"
#include "server/grpc/bounds.h"
#include "server/grpc/calls.h"

namespace firmlog::server {
namespace {

absl::StatusOr<std::unique_ptr<engine::Snapshot>> OpenBackup(Rpc& rpc) {
  v1::BackupRequest request;
  FIRMLOG_RETURN_IF_ERROR(
      ParseRequest(std::exchange(rpc.request, {}), request));
  const std::string& files = request.held_files();
  if (files.size() > engine::kMaxHeldFilesBytes) {
    return Refusal(
        Reason::kTooLarge,
        absl::StrFormat("held_files has %d bytes, and the limit is %d",
                        files.size(), engine::kMaxHeldFilesBytes));
  }
  if (files.size() % sizeof(engine::HeldSegment) != 0) {
    return Refusal(Reason::kInvalidArgument, "held_files is malformed");
  }
  std::vector<engine::HeldSegment> held;
  for (size_t at = 0; at < files.size(); at += sizeof(engine::HeldSegment)) {
    held.push_back(pmem::Load<engine::HeldSegment>(&files[at]));
  }
  using enum engine::Form;
  return rpc.commons.engine.TakeSnapshot(held, request.takes_stubs() ? kStub
                                               : request.takes_compressed()
                                                   ? kCompressed
                                                   : kPlain);
}

absl::StatusOr<std::string> NextBackupResponse(engine::Snapshot& snapshot) {
  v1::BackupResponse response;
  FIRMLOG_ASSIGN_OR_RETURN(*response.mutable_chunk(), snapshot.Next());
  return response.SerializeAsString();
}

}  // namespace

// A worker reads each chunk once the one before is out, so a slow client holds
// no thread.
net::Routine ServeBackup(Rpc& rpc) {
  Commons& commons = rpc.commons;
  const absl::Cleanup leave = [&commons] { --commons.backups; };
  if (++commons.backups > kMaxBackups) {
    co_return engine::LimitReached("backups at once", kMaxBackups,
                                   "wait for one to end");
  }
  co_await rpc.call.MoveTo(commons.control_workers);
  const auto snapshot = OpenBackup(rpc);
  if (!snapshot.ok()) co_return snapshot.status();
  while (!(*snapshot)->done()) {
    const absl::StatusOr<std::string> response = NextBackupResponse(**snapshot);
    if (!response.ok()) co_return response.status();
    co_await rpc.call.MoveToLoop();
    rpc.stream.Lend(*response);
    while (!rpc.stream.Drained()) co_await rpc.call.Progress();
    const bool stopped = rpc.call.stopped();
    // Even to end, as freeing a snapshot may wait for the engine.
    co_await rpc.call.MoveTo(commons.read_workers);
    if (stopped && !(*snapshot)->done()) co_return StoppingError();
  }
  co_return absl::OkStatus();
}

}  // namespace firmlog::server
