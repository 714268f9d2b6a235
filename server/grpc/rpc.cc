#include "server/grpc/rpc.h"

#include <grpcpp/support/status.h>

#include "firmlog/error.h"
#include "proto/convert.h"
#include "server/grpc/bounds.h"

namespace firmlog::server {

absl::StatusOr<std::string_view> Rpc::Take(size_t max_bytes) {
  const size_t announced = stream.announced_bytes();
  absl::StatusOr<std::string_view> message = stream.Take(max_bytes);
  if (message.ok()) return message;
  if (absl::IsOutOfRange(message.status())) {
    return Refusal(Reason::kInvalidArgument, "the call has no request");
  }
  if (absl::IsResourceExhausted(message.status()) &&
      announced <= kMaxTypedRefusalBytes) {
    return Refusal(Reason::kTooLarge, std::string(message.status().message()));
  }
  failed_in_transport = true;
  return message;
}

absl::Status StoppingError() {
  return Refusal(Reason::kUnavailable, "the daemon is stopping");
}

net::Trailers ToTrailers(const absl::Status& status) {
  if (status.ok()) return {};
  const grpc::Status converted = ToGrpcStatus(status);
  return {status.code(), converted.error_message(), converted.error_details()};
}

}  // namespace firmlog::server
