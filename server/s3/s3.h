// Object storage by S3's protocol. See docs/object-storage.md.

#ifndef FIRMLOG_SERVER_S3_S3_H_
#define FIRMLOG_SERVER_S3_S3_H_

#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/engine/base/object_store.h"
#include "server/s3/address.h"  // IWYU pragma: export

namespace firmlog::s3 {

// An engine::ObjectStoreFactory. The AWS variables are read now, and the files
// for each request, so missing credentials are a failure of each call.
//
// Whatever the service or the network does wrong is kUnavailable, refusals
// included. Its message is printable, and has no secret.
absl::StatusOr<std::unique_ptr<engine::ObjectStore>> Connect(
    const std::string& endpoint);

// AWS_ENDPOINT_URL_S3, or else AWS_ENDPOINT_URL, for ParseEndpoint().
std::optional<std::string> EndpointFromEnvironment();

}  // namespace firmlog::s3

#endif  // FIRMLOG_SERVER_S3_S3_H_
