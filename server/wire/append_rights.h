// The rights that a batch, a commit or a cursor's move needs.

#ifndef FIRMLOG_SERVER_WIRE_APPEND_RIGHTS_H_
#define FIRMLOG_SERVER_WIRE_APPEND_RIGHTS_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "server/engine/sequencer/request.h"
#include "server/security/guard.h"

namespace firmlog::server {

// Fails unless the caller may set cursors of that log. The engine decides
// which.
absl::StatusOr<engine::CursorRights> CursorRightsOf(security::Caller& caller,
                                                    std::string_view log);

// Sets the status of a request that has none, unless the caller has the rights
// for every part.
void Authorize(security::Caller& caller, engine::AppendRequest& request);

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_WIRE_APPEND_RIGHTS_H_
