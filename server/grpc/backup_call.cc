// LogService.Backup.

#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"
#include "server/engine/snapshot/snapshot.h"
#include "server/grpc/calls.h"
#include "server/grpc/server_stream_call.h"
#include "server/grpc/wire.h"

namespace firmlog::server {
namespace {

// A worker reads each chunk once the one before is out, so a slow client holds
// no thread.
class BackupCall final : public ServerStreamCall {
 public:
  BackupCall(Lane& lane, const Method& method)
      : ServerStreamCall(lane, method) {}

 private:
  void Start() override {
    LaneCommons& commons = lane().commons();
    if (++commons.backups > kMaxBackups) {
      return Conclude(engine::LimitReached("backups at once", kMaxBackups,
                                           "wait for one to end"));
    }
    if (const absl::Status status = ParseHeldFiles(); !status.ok()) {
      return Conclude(status);
    }
    commons.control_workers.Post(open_);
  }

  absl::Status ParseHeldFiles() {
    FIRMLOG_ASSIGN_OR_RETURN(
        const std::string_view bytes,
        TakeRequest(engine::kMaxHeldFilesBytes + kMaxOtherMessageBytes));
    v1::BackupRequest request;
    FIRMLOG_RETURN_IF_ERROR(ParseRequest(bytes, request));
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
    for (size_t at = 0; at < files.size(); at += sizeof(engine::HeldSegment)) {
      held_.push_back(pmem::Load<engine::HeldSegment>(&files[at]));
    }
    return absl::OkStatus();
  }

  // On a worker.
  void Open() {
    auto snapshot =
        lane().commons().engine.TakeSnapshot(std::exchange(held_, {}));
    if (!snapshot.ok()) return Conclude(snapshot.status());
    snapshot_ = *std::move(snapshot);
    SendChunk();
  }

  // On a worker.
  void SendChunk() {
    if (snapshot_->done()) return Conclude(absl::OkStatus());
    if (stopped()) return Conclude(StoppingError());
    absl::StatusOr<std::string> chunk = snapshot_->Next();
    if (!chunk.ok()) return Conclude(chunk.status());
    v1::BackupResponse response;
    response.set_chunk(*std::move(chunk));
    Write(response.SerializeAsString());
  }

  void OnWritten() override { lane().commons().read_workers.Post(send_chunk_); }
  // It is never idle.
  void OnStopped() override {}

  void Conclude(const absl::Status& status) {
    snapshot_.reset();
    --lane().commons().backups;
    Finish(status);
  }

  std::vector<engine::HeldSegment> held_;
  std::unique_ptr<engine::Snapshot> snapshot_;
  Event open_ = Event::To<&BackupCall::Open>(this);
  Event send_chunk_ = Event::To<&BackupCall::SendChunk>(this);
};

}  // namespace

std::unique_ptr<Call> NewBackupCall(Lane& lane, const Method& method) {
  return std::make_unique<BackupCall>(lane, method);
}

}  // namespace firmlog::server
