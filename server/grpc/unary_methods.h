// What the unary methods other than Append do, apart from gRPC's machinery.

#ifndef FIRMLOG_SERVER_GRPC_UNARY_METHODS_H_
#define FIRMLOG_SERVER_GRPC_UNARY_METHODS_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "server/grpc/group_control.h"
#include "server/security/guard.h"

namespace google::protobuf {
class MessageLite;
}  // namespace google::protobuf

namespace firmlog::server {

// Gives a typed refusal where gRPC's own parsing would give INTERNAL.
absl::Status ParseRequest(std::string_view bytes,
                          google::protobuf::MessageLite& request);

struct UnaryMethod {
  // From the encoded request to the encoded response. The caller has been
  // authorized, and outlives the call.
  using Handler = std::function<engine::PendingOr<std::string>(
      std::string_view, security::Caller&)>;
  // What of it runs on a worker.
  enum class Blocks : uint8_t { kNever, kTakingItsResult, kAlways };

  std::string name;
  Handler handler;
  Blocks blocks = Blocks::kNever;
};

// Those of firmlog.v1.LogService. `engine` must outlive them, as must `group`,
// which may be null.
std::vector<UnaryMethod> LogServiceUnaryMethods(
    engine::Engine& engine, std::function<std::string()> metrics,
    GroupControl* group);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_GRPC_UNARY_METHODS_H_
