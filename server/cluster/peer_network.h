// A member's server for its peers, and its links to them.

#ifndef FIRMLOG_SERVER_CLUSTER_PEER_NETWORK_H_
#define FIRMLOG_SERVER_CLUSTER_PEER_NETWORK_H_

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <stop_token>
#include <string>

#include "absl/status/statusor.h"
#include "net/grpc/server.h"
#include "pmem/unique_fd.h"
#include "server/cluster/options.h"
#include "server/cluster/peer_link.h"
#include "server/engine/snapshot/snapshot_format.h"

namespace firmlog::cluster {

// One loop serves every stream of messages. Thread-safe.
class PeerNetwork {
 public:
  // Gives a snapshot's chunks, and then an empty one. It may block, and so may
  // its destruction.
  using ChunkSource = std::function<absl::StatusOr<std::string>()>;

  using HeldSegments = std::span<const engine::HeldSegment>;
  // So many fit in a request.
  static constexpr size_t kMaxHeldSegments = 100'000;

  struct Handlers {
    // It must not block.
    std::function<void(replication::Message)> deliver;
    // It may. The store is named by its UUID.
    std::function<absl::StatusOr<ChunkSource>(
        const std::string& store, HeldSegments, engine::Form last_form)>
        snapshot;
  };

  // `options` must outlive it.
  static absl::StatusOr<std::unique_ptr<PeerNetwork>> Start(
      const Options& options, Handlers handlers);
  ~PeerNetwork();

  // Serves a non-blocking socket that somebody else has accepted.
  void Adopt(pmem::UniqueFd connection) {
    server_.Adopt(std::move(connection), tls_);
  }

  // See PeerLink::Open() and PeerLink::Send().
  void Connect(const replication::Member& to) { LinkTo(to).Open(); }
  void Send(const replication::Member& to, replication::Message message) {
    LinkTo(to).Send(std::move(message));
  }
  // Blocks until `sink` has finished, or the copy has failed. Returns how many
  // bytes came.
  absl::StatusOr<uint64_t> PullSnapshot(const replication::Member& from,
                                        const pmem::StoreId& store,
                                        HeldSegments held,
                                        engine::SnapshotSink& sink,
                                        const std::stop_token& stop);

 private:
  PeerNetwork(const Options& options, Handlers handlers,
              std::shared_ptr<const net::TlsContext> tls,
              std::unique_ptr<net::Loop> loop);

  PeerLink& LinkTo(const replication::Member& to);
  net::Routine Serve(net::Call& call);
  net::Routine ReceivePackets(net::Call& call);
  absl::Status Unpack(std::string_view bytes) const;
  net::Routine SendSnapshot(net::Call& call);
  absl::StatusOr<ChunkSource> OpenSnapshot(const std::string& bytes) const;
  absl::Status CheckGroup(const std::string& group) const;

  const Options& options_;
  const Handlers handlers_;
  const std::shared_ptr<const net::TlsContext> tls_;  // May be null.
  const std::unique_ptr<net::Loop> loop_;
  size_t inbound_streams_ = 0;  // The loop's, as is the next.
  size_t snapshots_ = 0;
  std::mutex links_mutex_;
  // By name and address.
  std::map<std::pair<std::string, std::string>, PeerLink> links_;
  net::WorkerPool snapshot_workers_;
  net::Server server_;
};

}  // namespace firmlog::cluster

#endif  // FIRMLOG_SERVER_CLUSTER_PEER_NETWORK_H_
