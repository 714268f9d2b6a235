// What the gRPC transport needs of a daemon's group.

#ifndef FIRMLOG_SERVER_GRPC_GROUP_CONTROL_H_
#define FIRMLOG_SERVER_GRPC_GROUP_CONTROL_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "firmlog/types.h"

namespace firmlog::server {

// Thread-safe. firmlog.v1.LogService documents the calls.
class GroupControl {
 public:
  virtual ~GroupControl() = default;

  // Fills in the group's name and this member's role. The others block.
  virtual void Describe(ServerInfo& info) const = 0;
  virtual absl::StatusOr<GroupInfo> GetGroup() = 0;
  virtual absl::StatusOr<std::string> HandOver(const std::string& member) = 0;
  virtual absl::Status RemoveMember(const std::string& member) = 0;
  virtual absl::Status SetMinInSync(uint32_t count) = 0;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_GRPC_GROUP_CONTROL_H_
