// What another user may do with a file, by the rules that the kernel applies.

#ifndef FIRMLOG_SERVER_SECURITY_FILE_RIGHTS_H_
#define FIRMLOG_SERVER_SECURITY_FILE_RIGHTS_H_

#include <sys/types.h>

#include <string>

namespace firmlog::security {

// A user's groups are those of the user database, since the kernel does not
// tell those of a TCP peer. Both are thread-safe, say no if they cannot tell,
// and know nothing of root's privileges.

bool IsInGroup(uid_t user, gid_t group);

// Whether the modes and ACLs of `path`, and of the directories above it, let
// `user` write to it.
bool MayWrite(uid_t user, const std::string& path);

}  // namespace firmlog::security

#endif  // FIRMLOG_SERVER_SECURITY_FILE_RIGHTS_H_
