#include "server/s3/s3.h"

#include "server/s3/client.h"
#include "server/s3/profile.h"

namespace firmlog::s3 {

absl::StatusOr<std::unique_ptr<engine::ObjectStore>> Connect(
    const std::string& endpoint) {
  return NewClient(endpoint, Patience());
}

std::optional<std::string> EndpointFromEnvironment() {
  std::string url = FirstVariable({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
  if (url.empty()) return std::nullopt;
  return url;
}

}  // namespace firmlog::s3
