// Client::Backup().

#include "client/cpp/connector.h"
#include "client/cpp/stream_call.h"
#include "firmlog/client.h"
#include "pmem/check.h"

namespace firmlog {

absl::Status Client::Backup(
    std::string_view held_files,
    const std::function<absl::Status(std::string_view)>& take,
    const CallOptions& call, bool with_tiered_bytes) {
  v1::BackupRequest request;
  request.set_takes_compressed(true);
  request.set_takes_stubs(!with_tiered_bytes);
  request.set_held_files(held_files.data(), held_files.size());
  const client::Patience patience = connector_->PatienceOf(call);
  absl::Status cause;
  for (client::Backoff backoff;;) {
    const auto link = connector_->GetLink(patience);
    absl::Status status = link.status();
    if (link.ok()) {
      client::StreamCall stream(*connector_, *link, call.stop, "Backup",
                                request.SerializeAsString(),
                                patience.deadline - client::Clock::now());
      bool begun = false;
      v1::BackupResponse response;
      while (const auto bytes = stream.Next()) {
        begun = true;
        if (!response.ParseFromArray(bytes->data(),
                                     static_cast<int>(bytes->size()))) {
          return absl::InternalError("the daemon sent a malformed response");
        }
        FIRMLOG_RETURN_IF_ERROR(take(response.chunk()));
        stream.Allow(call.timeout.value_or(connector_->timeout()));
      }
      status = stream.Finish();
      if (status.ok() || !connector_->Reroute(**link, status) || begun) {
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
