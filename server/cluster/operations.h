// An operator's requests. Each change waits until the record shows it.

#ifndef FIRMLOG_SERVER_CLUSTER_OPERATIONS_H_
#define FIRMLOG_SERVER_CLUSTER_OPERATIONS_H_

#include <string>

#include "absl/functional/function_ref.h"
#include "server/cluster/node.h"
#include "server/grpc/group_control.h"

namespace firmlog::cluster {

class Operations final : public server::GroupControl {
 public:
  // `node` must outlive it.
  explicit Operations(Node& node) : node_(node) {}

  void Describe(ServerInfo& info) const override;
  // As far as this member has heard. It waits for nothing.
  bool IsInSync() const;
  absl::StatusOr<GroupInfo> GetGroup() override;
  absl::StatusOr<std::string> HandOver(const std::string& member) override;
  absl::Status RemoveMember(const std::string& member) override;
  absl::Status SetMinInSync(uint32_t count) override;

 private:
  const std::string& self() const { return node_.options().protocol.self.name; }
  std::string ProblemOf(const Node::Status& status) const;
  absl::StatusOr<Node::Status> StatusAsLeader();
  absl::StatusOr<Node::Status> Await(
      const replication::Driver::Event& ask,
      absl::FunctionRef<bool(const Node::Status&)> done, const char* obstacle);

  Node& node_;
};

}  // namespace firmlog::cluster

#endif  // FIRMLOG_SERVER_CLUSTER_OPERATIONS_H_
