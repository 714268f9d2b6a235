#include "server/cluster/peer_network.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "server/cluster/encoding.h"
#include "server/grpc/rpc.h"

namespace firmlog::cluster {
namespace {

// Streams from members that have vanished linger until a ping fails.
constexpr size_t kMaxInboundStreams = 16 * replication::kMaxMembers;
// Each keeps a copy of the state, and trimmed files.
constexpr size_t kMaxSnapshots = 2;
constexpr net::Millis kInboundPatience{10'000};

}  // namespace

absl::StatusOr<std::unique_ptr<PeerNetwork>> PeerNetwork::Start(
    const Options& options, Handlers handlers) {
  std::shared_ptr<const net::TlsContext> tls;
  if (const Tls& files = options.peer_tls; files.on()) {
    FIRMLOG_ASSIGN_OR_RETURN(
        tls,
        net::TlsContext::Create(files.certificate, files.key, files.authority));
  }
  FIRMLOG_ASSIGN_OR_RETURN(auto loop, net::Loop::Create());
  return std::unique_ptr<PeerNetwork>(new PeerNetwork(
      options, std::move(handlers), std::move(tls), std::move(loop)));
}

PeerNetwork::PeerNetwork(const Options& options, Handlers handlers,
                         std::shared_ptr<const net::TlsContext> tls,
                         std::unique_ptr<net::Loop> loop)
    : options_(options),
      handlers_(std::move(handlers)),
      tls_(std::move(tls)),
      loop_(std::move(loop)),
      snapshot_workers_("peer-snapshot", kMaxSnapshots),
      server_(
          *loop_,
          {.thread_name = "peers",
           .patience = kInboundPatience,
           .max_calls = 2 * kMaxInboundStreams,
           .serve = std::bind_front(&PeerNetwork::Serve, this),
           .refuse =
               [](std::string_view /*path*/, const absl::Status& why) {
                 return server::ToTrailers(why);
               },
           .warn =
               [&options](std::string_view text) {
                 options.warn("on the peers' address: " + std::string(text));
               }}) {}

PeerNetwork::~PeerNetwork() = default;

PeerLink& PeerNetwork::LinkTo(const replication::Member& to) {
  const std::lock_guard lock(links_mutex_);
  return links_
      .try_emplace({to.name, to.peer_address}, options_, to, tls_, *loop_)
      .first->second;
}

net::Routine PeerNetwork::Serve(net::Call& call) {
  const std::string& path = call.stream().headers().path;
  const bool delivers = path == kDeliverPath;
  if (!delivers && path != kSnapshotPath) {
    co_return absl::UnimplementedError("this port is for a group's members");
  }
  size_t& count = delivers ? inbound_streams_ : snapshots_;
  if (count == (delivers ? kMaxInboundStreams : kMaxSnapshots)) {
    co_return absl::ResourceExhaustedError(
        delivers ? "too many peers"
                 : absl::StrFormat("it is sending %d others", kMaxSnapshots));
  }
  ++count;
  net::Routine served = delivers ? ReceivePackets(call) : SendSnapshot(call);
  const absl::Status status = co_await served;
  co_await call.MoveToLoop();
  --count;
  call.stream().Finish(server::ToTrailers(status));
  co_return status;
}

net::Routine PeerNetwork::ReceivePackets(net::Call& call) {
  net::Stream& stream = call.stream();
  for (;;) {
    while (!stream.HasInput(kMaxPacketBytes)) co_await call.Progress();
    if (stream.exhausted())
      co_return absl::UnavailableError("the stream ended");
    const auto packet = stream.Take(kMaxPacketBytes);
    absl::Status status = packet.ok() ? Unpack(*packet) : packet.status();
    if (!status.ok()) co_return status;
  }
}

// The sender reports a refusal, and the protocol sends again what was lost.
absl::Status PeerNetwork::Unpack(std::string_view bytes) const {
  peer::Packet packet;
  if (!packet.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    return absl::InvalidArgumentError("it refused a malformed packet");
  }
  FIRMLOG_RETURN_IF_ERROR(CheckGroup(packet.group()));
  const std::string& self = options_.protocol.self.name;
  if (!packet.addressee().empty() && packet.addressee() != self)
    return absl::FailedPreconditionError("that is the address of " + self);
  for (peer::Envelope& envelope : *packet.mutable_envelopes()) {
    absl::StatusOr<replication::Message> message = Extract(envelope);
    if (!message.ok()) {
      return absl::InvalidArgumentError(
          absl::StrCat("it refused a message: ", message.status().message()));
    }
    handlers_.deliver(*std::move(message));
  }
  return absl::OkStatus();
}

net::Routine PeerNetwork::SendSnapshot(net::Call& call) {
  net::Stream& stream = call.stream();
  stream.LimitInput(kMaxPacketBytes, /*is_due=*/true);
  while (!stream.HasInput(kMaxPacketBytes)) co_await call.Progress();
  const absl::StatusOr<std::string_view> taken = stream.Take(kMaxPacketBytes);
  if (!taken.ok()) co_return taken.status();
  const std::string request(*taken);
  co_await call.MoveTo(snapshot_workers_);
  const absl::StatusOr<ChunkSource> source = OpenSnapshot(request);
  if (!source.ok()) co_return source.status();
  for (bool stopped = false; !stopped;) {
    absl::StatusOr<std::string> chunk = (*source)();
    if (!chunk.ok() || chunk->empty()) co_return chunk.status();
    peer::SnapshotChunk next;
    next.set_chunk(*std::move(chunk));
    const std::string message = next.SerializeAsString();
    co_await call.MoveToLoop();
    stream.Lend(message);
    while (!stream.Drained()) co_await call.Progress();
    stopped = call.stopped();
    co_await call.MoveTo(snapshot_workers_);
  }
  co_return absl::CancelledError("the receiver has gone");
}

absl::StatusOr<PeerNetwork::ChunkSource> PeerNetwork::OpenSnapshot(
    const std::string& bytes) const {
  peer::SnapshotRequest request;
  if (!request.ParseFromString(bytes)) {
    return absl::InvalidArgumentError("it refused a malformed request");
  }
  FIRMLOG_RETURN_IF_ERROR(CheckGroup(request.group()));
  std::vector<engine::HeldSegment> held;
  for (std::string_view rest = request.held_files();
       rest.size() >= sizeof(engine::HeldSegment);
       rest.remove_prefix(sizeof(engine::HeldSegment))) {
    held.push_back(pmem::Load<engine::HeldSegment>(rest.data()));
  }
  return handlers_.snapshot(
      request.store_id(), held,
      request.takes_stubs() ? engine::Form::kStub : engine::Form::kPlain);
}

absl::Status PeerNetwork::CheckGroup(const std::string& group) const {
  if (group == options_.group) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrFormat("it belongs to the group %s, and not to %s",
                      Quote(options_.group), Quote(group)));
}

}  // namespace firmlog::cluster
