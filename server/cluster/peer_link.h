// The stream of messages to one other member.

#ifndef FIRMLOG_SERVER_CLUSTER_PEER_LINK_H_
#define FIRMLOG_SERVER_CLUSTER_PEER_LINK_H_

#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>

#include "peer.grpc.pb.h"
#include "server/cluster/options.h"

namespace firmlog::cluster {

// The tag of every operation on the peers' completion queue.
using Step = std::function<void(bool ok)>;

// Thread-safe. It must outlive its steps: destroy it after Close(), once the
// queue is drained.
class PeerLink {
 public:
  // `options` and `queue` must outlive it.
  PeerLink(const Options& options, replication::Member to,
           grpc::CompletionQueue& queue);

  // Starts to connect, unless it has a stream.
  void Open();
  // Never waits. If the stream is idle, the caller's own thread writes to the
  // socket. Drops the message if the peer is unreachable or far behind.
  void Send(replication::Message message);
  void Close();

 private:
  using Clock = std::chrono::steady_clock;

  struct Stream {
    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientAsyncWriter<peer::Packet>> writer;
    peer::DeliverResponse response;
    grpc::Status status;
    bool writing = true;  // Or starting.
    bool broken = false;
    bool finished = false;
  };

  void Connect();
  void Advance();
  void OnWritten(bool ok);
  void OnFinished();

  const Options& options_;
  const replication::Member to_;
  grpc::CompletionQueue& queue_;
  const std::unique_ptr<peer::Peer::Stub> stub_;
  Step written_ = [this](bool ok) { OnWritten(ok); };
  Step finished_ = [this](bool /*ok*/) { OnFinished(); };

  std::mutex mutex_;
  std::unique_ptr<Stream> stream_;
  std::deque<replication::Message> waiting_;
  size_t waiting_bytes_ = 0;
  Clock::time_point connect_at_;
  Clock::time_point warn_at_;
  bool closed_ = false;
};

}  // namespace firmlog::cluster

#endif  // FIRMLOG_SERVER_CLUSTER_PEER_LINK_H_
