#include "server/wire/append_rights.h"

#include "pmem/check.h"

namespace firmlog::server {
namespace {

absl::Status AuthorizeCommit(security::Caller& caller, engine::Commit& commit) {
  for (engine::CursorMove& move : commit.cursors) {
    FIRMLOG_ASSIGN_OR_RETURN(move.rights,
                             CursorRightsOf(caller, move.log.name));
  }
  for (const engine::AppendPart& part : commit.appends) {
    FIRMLOG_RETURN_IF_ERROR(caller.Check(security::kAppend, part.log.name));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<engine::CursorRights> CursorRightsOf(security::Caller& caller,
                                                    std::string_view log) {
  using enum engine::CursorRights::Level;
  FIRMLOG_RETURN_IF_ERROR(caller.Check(security::kRead, log));
  if (caller.May(security::kAdmin, log)) return engine::CursorRights{};
  engine::CursorRights rights{caller.May(security::kHold, log) ? kHold : kRead,
                              caller.OwnerDigests(log)};
  // The rules may have just changed.
  if (rights.identities.empty()) return caller.Deny("set this cursor");
  return rights;
}

void Authorize(security::Caller& caller, engine::AppendRequest& request) {
  if (!request.status.ok()) return;
  request.status = request.commit == nullptr
                       ? caller.Check(security::kAppend, request.log.name)
                       : AuthorizeCommit(caller, *request.commit);
}

}  // namespace firmlog::server
