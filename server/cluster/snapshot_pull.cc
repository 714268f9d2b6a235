// PeerNetwork: copying another member's store.

#include <utility>

#include "peer.pb.h"
#include "pmem/check.h"
#include "server/cluster/peer_network.h"

namespace firmlog::cluster {
namespace {

constexpr net::Millis kSnapshotPatience{5000};

// It has a loop to itself, since the sink blocks.
class SnapshotPull {
 public:
  SnapshotPull(net::Loop& loop, net::ClientCall::Options options,
               std::string request, engine::SnapshotSink& sink)
      : loop_(loop),
        request_(std::move(request)),
        decoder_(sink),
        call_(loop, std::move(options), advance_) {}

  absl::StatusOr<uint64_t> Run(const std::stop_token& stop) {
    const std::stop_callback cancel(stop, [this] { loop_.Post(quit_); });
    call_.Start();
    loop_.Run();
    if (decoder_.done()) return bytes_;
    return status_.ok() ? absl::DataLossError("it ended too soon") : status_;
  }

 private:
  void Advance() {
    if (!status_.ok()) return;
    status_ = TakeChunks();
    if (const auto outcome = call_.outcome()) status_.Update(*outcome);
    if (!status_.ok() || call_.outcome()) loop_.Quit();
  }

  absl::Status TakeChunks() {
    net::Stream* const stream = call_.stream();
    if (stream == nullptr) return absl::OkStatus();
    if (!std::exchange(asked_, true)) {
      stream->Write(request_);
      stream->Finish({});
    }
    while (stream->HasInput(kMaxPacketBytes)) {
      const auto bytes = stream->Take(kMaxPacketBytes);
      if (!bytes.ok())
        return stream->ended() ? absl::OkStatus() : bytes.status();
      peer::SnapshotChunk next;
      if (!next.ParseFromArray(bytes->data(),
                               static_cast<int>(bytes->size()))) {
        return absl::DataLossError("it sent a malformed chunk");
      }
      bytes_ += next.chunk().size();
      FIRMLOG_RETURN_IF_ERROR(decoder_.Add(next.chunk()));
    }
    return absl::OkStatus();
  }

  void Quit() {
    status_.Update(absl::CancelledError("the daemon is stopping"));
    loop_.Quit();
  }

  net::Loop& loop_;
  const std::string request_;
  engine::SnapshotDecoder decoder_;
  bool asked_ = false;
  uint64_t bytes_ = 0;
  absl::Status status_;
  net::Event advance_ = net::Event::To<&SnapshotPull::Advance>(this);
  net::Event quit_ = net::Event::To<&SnapshotPull::Quit>(this);
  net::ClientCall call_;
};

}  // namespace

absl::StatusOr<uint64_t> PeerNetwork::PullSnapshot(
    const replication::Member& from, const pmem::StoreId& store,
    HeldSegments held, engine::SnapshotSink& sink,
    const std::stop_token& stop) {
  peer::SnapshotRequest request;
  request.set_takes_stubs(true);
  request.set_group(options_.group);
  request.set_store_id(pmem::FormatStoreId(store));
  for (const engine::HeldSegment& file : held) {
    request.mutable_held_files()->append(pmem::BytesOf(file));
  }
  FIRMLOG_ASSIGN_OR_RETURN(const auto loop, net::Loop::Create());
  return SnapshotPull(
             *loop, {from.peer_address, tls_, kSnapshotPath, kSnapshotPatience},
             request.SerializeAsString(), sink)
      .Run(stop);
}

}  // namespace firmlog::cluster
