// A member's server for its peers, and its links to them.

#ifndef FIRMLOG_SERVER_CLUSTER_PEER_NETWORK_H_
#define FIRMLOG_SERVER_CLUSTER_PEER_NETWORK_H_

#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "pmem/unique_fd.h"
#include "server/cluster/options.h"
#include "server/engine/snapshot/snapshot_format.h"

namespace firmlog::cluster {

// One thread serves every stream of messages. Thread-safe.
class PeerNetwork {
 public:
  // Returns false if the chunk's receiver has gone.
  using ChunkWriter = absl::FunctionRef<bool(std::string)>;

  using HeldSegments = std::span<const engine::HeldSegment>;
  // So many fit in a request.
  static constexpr size_t kMaxHeldSegments = 100'000;

  struct Handlers {
    // It must not block.
    std::function<void(replication::Message)> deliver;
    // Has a thread to itself. The store is named by its UUID.
    std::function<absl::Status(const std::string& store, HeldSegments,
                               ChunkWriter)>
        snapshot;
  };

  // `options` must outlive it.
  static absl::StatusOr<std::unique_ptr<PeerNetwork>> Start(
      const Options& options, Handlers handlers);
  // Like ~GrpcServer(), it may wait for a peer that has stalled.
  virtual ~PeerNetwork() = default;

  // Serves a non-blocking socket that somebody else has accepted. gRPC's own
  // listener has no bound, and in 1.51 stops for good if descriptors run out.
  virtual void Adopt(int listener, pmem::UniqueFd connection) = 0;

  // See PeerLink::Open() and PeerLink::Send().
  virtual void Connect(const replication::Member& to) = 0;
  virtual void Send(const replication::Member& to,
                    replication::Message message) = 0;
  // Blocks until `sink` has finished, or the copy has failed. Returns how many
  // bytes came.
  virtual absl::StatusOr<uint64_t> PullSnapshot(
      const replication::Member& from, const pmem::StoreId& store,
      HeldSegments held, engine::SnapshotSink& sink,
      const std::stop_token& stop) = 0;
};

}  // namespace firmlog::cluster

#endif  // FIRMLOG_SERVER_CLUSTER_PEER_NETWORK_H_
