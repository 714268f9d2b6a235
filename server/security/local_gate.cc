#include "server/security/local_gate.h"

#include <unistd.h>

#include "absl/strings/str_format.h"
#include "pmem/check.h"
#include "server/security/file_rights.h"

namespace firmlog::security {

void LocalGate::SetSocket(const std::string& path) {
  const std::lock_guard lock(mutex_);
  if (stat(path.c_str(), &socket_.file) == 0) socket_.path = path;
}

absl::Status LocalGate::Check(const TcpEnds& ends, Rights rights) const {
  FIRMLOG_ASSIGN_OR_RETURN(const std::optional<uid_t> user, LocalUserOf(ends));
  if (!user || *user == 0 || *user == geteuid()) return absl::OkStatus();
  if (!CouldOpenSocket(*user)) {
    return absl::PermissionDeniedError(absl::StrFormat(
        "user %d may not open the daemon's socket; see --socket-group", *user));
  }
  // Only "*" covers the empty name.
  if (Caller(guard_, {{UserIdentity(*user)}}).May(rights, ""))
    return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrFormat(
      "the access file does not give user %d that right to every log", *user));
}

absl::Status LocalGate::Check(int connection, Rights rights) const {
  if (const std::optional<TcpEnds> ends = EndsOf(connection)) {
    const absl::Status status = Check(*ends, rights);
    // After a reset, the same addresses may be somebody else's.
    if (EndsOf(connection)) return status;
  }
  return absl::CancelledError("it has been reset");
}

bool LocalGate::CouldOpenSocket(uid_t user) const {
  std::unique_lock lock(mutex_);
  const Socket socket = socket_;
  lock.unlock();
  if (socket.path.empty()) return group_ && IsInGroup(user, *group_);
  // Another file at its path says nothing of the socket. One that was put there
  // during the check shows afterwards.
  struct stat now = {};
  return MayWrite(user, socket.path) && lstat(socket.path.c_str(), &now) == 0 &&
         now.st_dev == socket.file.st_dev && now.st_ino == socket.file.st_ino;
}

}  // namespace firmlog::security
