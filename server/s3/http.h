// One signed request and its answer, by libcurl.

#ifndef FIRMLOG_SERVER_S3_HTTP_H_
#define FIRMLOG_SERVER_S3_HTTP_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "pmem/unique_fd.h"
#include "server/s3/profile.h"

namespace firmlog::s3 {

struct ByteRange {
  uint64_t offset = 0;
  size_t size = 0;  // Not 0, and the sum does not overflow.
};

struct HttpRequest {
  const char* method = "GET";
  std::string url;
  std::string copy_source;  // If not empty, EscapedPath() of what to copy.
  std::optional<std::string_view> body;
  std::optional<ByteRange> range;
  // For the name, the connection and TLS together.
  std::chrono::milliseconds connect_timeout{};
  // For which under 1 KiB/s may pass.
  std::chrono::seconds stall_timeout{};
};

struct HttpAnswer {
  // If not empty, why there is no whole answer.
  std::string failure;
  bool is_failure_lasting = false;  // An untrusted certificate, for one.
  bool was_sent = false;            // Some of the request, at least.

  int status = 0;
  // Of a 200 to a request for a range, only that range.
  std::string body;
  // Whether a body that was cut would have been a failure.
  bool is_framed = false;
  bool has_etag = false;
  std::string content_range;
  std::string bucket_region;
};

// Keeps a few connections open between requests. Thread-safe.
class HttpClient {
 public:
  static absl::StatusOr<std::unique_ptr<HttpClient>> Create();
  ~HttpClient();

  // Follows no redirect. The only error is kCancelled.
  absl::StatusOr<HttpAnswer> Send(const HttpRequest& request,
                                  const Profile& profile);
  // Likewise.
  absl::Status Sleep(std::chrono::milliseconds time) const;

  // For good.
  void Cancel();

 private:
  class Line;

  explicit HttpClient(pmem::UniqueFd cancelled);

  std::unique_ptr<Line> TakeLine();
  void KeepLine(std::unique_ptr<Line> line);

  const pmem::UniqueFd cancelled_;  // Readable from Cancel() on.
  std::mutex mutex_;
  std::vector<std::unique_ptr<Line>> idle_;  // Guarded by `mutex_`.
};

}  // namespace firmlog::s3

#endif  // FIRMLOG_SERVER_S3_HTTP_H_
