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
  FIRMLOG_ASSIGN_OR_RETURN(const auto link,
                           connector_->GetLink(connector_->PatienceOf(call)));
  client::Connector::Context context(*connector_, {.stop = call.stop});
  v1::BackupRequest request;
  request.set_held_files(held_files.data(), held_files.size());
  const auto stream = link->stub->Backup(&context, request);
  absl::Status taken;
  // To the end, because Finish() waits for responses that have not been read.
  for (v1::BackupResponse response; stream->Read(&response);) {
    if (taken.ok()) taken = take(response.chunk());
    if (!taken.ok()) context.TryCancel();
  }
  const absl::Status status = FromGrpcStatus(stream->Finish());
  return taken.ok() ? status : taken;
}

}  // namespace firmlog
