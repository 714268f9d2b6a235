// Copying the leader's store: whether it fits, and when to try again.

#ifndef FIRMLOG_SERVER_CLUSTER_COPIER_H_
#define FIRMLOG_SERVER_CLUSTER_COPIER_H_

#include <chrono>
#include <cstdint>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/cluster/peer_network.h"
#include "server/engine/snapshot/snapshot.h"
#include "server/replication/environment.h"

namespace firmlog::cluster {

// One thread at a time.
class Copier {
 public:
  // See PeerNetwork::PullSnapshot().
  using Pull = absl::FunctionRef<absl::StatusOr<uint64_t>(
      PeerNetwork::HeldSegments, engine::SnapshotSink&)>;

  // The references must outlive it. `timeout` is the fail-over timeout.
  Copier(pmem::Medium& medium, const engine::Options& store,
         replication::Duration timeout)
      : medium_(medium), store_(store), timeout_(timeout) {}

  // Replaces the closed store, and returns how many bytes came. A copy that
  // cannot fit leaves the store as it is.
  absl::StatusOr<uint64_t> Copy(replication::Restart how,
                                engine::Holdings holdings, Pull pull);
  // Whether it has waited long enough since the last copy, or has got the room
  // that it lacked.
  bool IsDue() const;

 private:
  using Clock = std::chrono::steady_clock;
  class Sink;

  // How much must be free on a directory's disk.
  struct Want {
    std::string directory;
    uint64_t free_bytes = 0;
  };

  absl::Status CheckFit(const engine::SnapshotInfo& info, bool keeps_files,
                        bool must_leave_room);
  void BackOff(Clock::time_point began_at, bool own_fault);

  pmem::Medium& medium_;
  const engine::Options& store_;
  const replication::Duration timeout_;
  replication::Duration delay_{};
  Clock::time_point retry_at_;
  Want want_;  // Of the last copy, if it did not fit.
};

}  // namespace firmlog::cluster

#endif  // FIRMLOG_SERVER_CLUSTER_COPIER_H_
