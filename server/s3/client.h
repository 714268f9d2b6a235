// The calls of an object store as S3's requests, with their retries.

#ifndef FIRMLOG_SERVER_S3_CLIENT_H_
#define FIRMLOG_SERVER_S3_CLIENT_H_

#include <chrono>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "server/engine/base/object_store.h"

namespace firmlog::s3 {

struct Patience {
  // A resolver turns to its second server after 5 s.
  std::chrono::milliseconds connect = std::chrono::seconds(6);
  std::chrono::seconds stall{10};
  // A service may be silent while it copies.
  std::chrono::seconds copy_stall{60};

  int attempts = 6;
  // It doubles each time. A random part of its second half is left out.
  std::chrono::milliseconds first_pause{100};
  // No attempt starts later than this, except the second, if the first was
  // sent.
  std::chrono::milliseconds retry_window = std::chrono::seconds(4);
};

// See Connect().
absl::StatusOr<std::unique_ptr<engine::ObjectStore>> NewClient(
    const std::string& endpoint, const Patience& patience);

}  // namespace firmlog::s3

#endif  // FIRMLOG_SERVER_S3_CLIENT_H_
