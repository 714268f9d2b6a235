// Client::Backup().

#include "client/cpp/connector.h"
#include "firmlog/client.h"
#include "pmem/check.h"
#include "proto/convert.h"

namespace firmlog {

absl::Status Client::Backup(
    std::string_view held_files,
    const std::function<absl::Status(std::string_view)>& take,
    const CallOptions& call) {
  v1::BackupRequest request;
  request.set_held_files(held_files.data(), held_files.size());
  const client::Patience patience = connector_->PatienceOf(call);
  absl::Status cause;
  for (client::Backoff backoff;;) {
    const auto link = connector_->GetLink(patience);
    absl::Status status = link.status();
    if (link.ok()) {
      client::Connector::Context context(*connector_, {.stop = call.stop},
                                         link->get());
      const auto stream = (*link)->stub->Backup(&context, request);
      absl::Status taken;
      bool begun = false;
      // To the end, because Finish() waits for responses that are not read.
      for (v1::BackupResponse response; stream->Read(&response); begun = true) {
        (*link)->last_heard = client::Clock::now();
        if (taken.ok()) taken = take(response.chunk());
        if (!taken.ok()) context.TryCancel();
      }
      status = FromGrpcStatus(stream->Finish());
      FIRMLOG_RETURN_IF_ERROR(taken);
      if (begun || status.ok() || !connector_->Reroute(**link, status)) {
        return status;
      }
    } else if (client::IsPermanent(status)) {
      return status;
    }
    if (cause.ok() || client::Clock::now() < patience.deadline) {
      cause = client::Blame(cause, status);
    }
    FIRMLOG_RETURN_IF_ERROR(connector_->Pause(backoff, patience, cause));
  }
}

}  // namespace firmlog
