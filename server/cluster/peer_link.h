// The stream of messages to one other member.

#ifndef FIRMLOG_SERVER_CLUSTER_PEER_LINK_H_
#define FIRMLOG_SERVER_CLUSTER_PEER_LINK_H_

#include <atomic>
#include <deque>
#include <memory>
#include <mutex>

#include "net/grpc/client_call.h"
#include "server/cluster/options.h"

namespace firmlog::cluster {

inline constexpr char kDeliverPath[] = "/firmlog.peer.Peer/Deliver";
inline constexpr char kSnapshotPath[] = "/firmlog.peer.Peer/Snapshot";

// A packet is closed once it has this much, and one more message may be 4 MiB.
inline constexpr size_t kFullPacketBytes = size_t{1} << 20;
inline constexpr size_t kMaxPacketBytes = size_t{8} << 20;

// Thread-safe. Destroy it once its loop has stopped.
class PeerLink {
 public:
  // `options` and `loop` must outlive it. `tls` may be null.
  PeerLink(const Options& options, replication::Member to,
           std::shared_ptr<const net::TlsContext> tls, net::Loop& loop);

  // Starts to connect, unless it has a stream or has just tried.
  void Open();
  // Never waits. If the loop is idle, the caller's own thread writes to the
  // socket. Drops the message if the peer is unreachable or far behind.
  void Send(replication::Message message);

 private:
  void Advance();
  bool WriteWaiting();
  void DropWaiting();

  const Options& options_;
  const replication::Member to_;
  net::Loop& loop_;
  net::Event advance_ = net::Event::To<&PeerLink::Advance>(this);
  std::atomic<bool> wanted_ = false;

  // These are the loop's, or its borrower's.
  net::ClientCall call_;
  net::Millis connect_at_{0};
  net::Millis warn_at_{0};

  std::mutex mutex_;  // Guards the rest.
  std::deque<replication::Message> waiting_;
  size_t waiting_bytes_ = 0;
};

}  // namespace firmlog::cluster

#endif  // FIRMLOG_SERVER_CLUSTER_PEER_LINK_H_
