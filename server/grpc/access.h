// Which right each gRPC method needs.

#ifndef FIRMLOG_SERVER_GRPC_ACCESS_H_
#define FIRMLOG_SERVER_GRPC_ACCESS_H_

#include <cstdint>
#include <string_view>

#include "absl/status/status.h"
#include "server/security/guard.h"

namespace firmlog::server {

struct MethodAccess {
  enum class Scope : uint8_t {
    kNobody,
    kAnybody,
    // Any caller with some right. The call checks each log that it touches.
    kKnownCaller,
    // `rights` to the log in the request's field 1.
    kNamedLog,
    kEveryLog,
  };

  Scope scope = Scope::kNobody;
  security::Rights rights = security::kAdmin;
};

// `path` is "/package.Service/Method". One that is not listed is for nobody.
MethodAccess AccessOf(std::string_view path);

bool IsAppendMethod(std::string_view path);

// A call must pass the first before its input is read, and then the second with
// its request.
absl::Status AuthorizeCall(const MethodAccess& access,
                           security::Caller& caller);
absl::Status AuthorizeRequest(const MethodAccess& access,
                              security::Caller& caller,
                              std::string_view request);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_GRPC_ACCESS_H_
