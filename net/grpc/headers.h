// What gRPC puts in HTTP/2's headers and trailers.

#ifndef FIRMLOG_NET_GRPC_HEADERS_H_
#define FIRMLOG_NET_GRPC_HEADERS_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"

namespace firmlog::net {

// As HTTP/2 counts them: 32 more for each field.
inline constexpr size_t kMaxHeaderBytes = size_t{16} << 10;

using Fields = std::vector<std::pair<std::string_view, std::string>>;

// How a call ended.
struct Trailers {
  absl::StatusCode code = absl::StatusCode::kOk;
  std::string message;
  std::string details;  // An encoded google.rpc.Status, or empty.

  void AddTo(Fields& fields) const;
};

// Those that the other end has sent on one stream. Their text is unchecked.
struct Headers {
  enum class Encoding : uint8_t { kIdentity, kZlib, kUnknown };

  // Past kMaxHeaderBytes, it only counts.
  void Add(std::string_view name, std::string_view value);

  size_t bytes = 0;
  bool is_post = false;
  bool is_grpc = false;
  Encoding encoding = Encoding::kIdentity;
  std::string path;  // "/package.Service/Method".
  std::optional<std::string> authorization;
  std::optional<std::chrono::milliseconds> timeout;
  std::optional<Trailers> trailers;
};

}  // namespace firmlog::net

#endif  // FIRMLOG_NET_GRPC_HEADERS_H_
