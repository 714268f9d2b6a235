#include "server/cluster/peer_network.h"

#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/socket.h>

#include <chrono>
#include <list>
#include <map>
#include <mutex>
#include <semaphore>
#include <thread>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "proto/convert.h"
#include "server/cluster/channels.h"
#include "server/cluster/encoding.h"
#include "server/cluster/peer_link.h"

namespace firmlog::cluster {
namespace {

// Streams from members that have vanished linger until a ping fails.
constexpr size_t kMaxInboundStreams = 16 * replication::kMaxMembers;
// Each keeps a copy of the state, and trimmed files.
constexpr int kMaxSnapshots = 2;
constexpr std::chrono::milliseconds kSnapshotPatience{5000};
constexpr int kInboundPatienceMs = 10'000;

void ConfigureListener(grpc::ServerBuilder& builder) {
  builder.SetMaxReceiveMessageSize(kMaxPacketBytes);
  builder.AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, kInboundPatienceMs);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kInboundPatienceMs);
  builder.AddChannelArgument(kPingTimeoutArgument, kInboundPatienceMs);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
}

class GrpcPeerNetwork final
    : public PeerNetwork,
      private peer::Peer::WithAsyncMethod_Deliver<peer::Peer::Service> {
 public:
  GrpcPeerNetwork(const Options& options, Handlers handlers)
      : options_(options), handlers_(std::move(handlers)) {}

  ~GrpcPeerNetwork() override {
    if (server_ == nullptr) return;
    for (auto& [name, link] : links_) link.Close();
    server_->Shutdown(std::chrono::system_clock::now());
    {
      const std::lock_guard lock(inbound_mutex_);
      stopping_ = true;
      queue_->Shutdown();
    }
    thread_.join();
  }

  absl::Status Serve() {
    grpc::ServerBuilder builder;
    ConfigureListener(builder);
    entrance_ = builder.experimental().AddExternalConnectionAcceptor(
        grpc::ServerBuilder::experimental_type::ExternalConnectionType::FROM_FD,
        ListenerCredentials(options_.peer_tls));
    builder.RegisterService(this);
    queue_ = builder.AddCompletionQueue();
    server_ = builder.BuildAndStart();
    if (server_ == nullptr) return absl::InternalError("gRPC did not start");
    AwaitStream();
    thread_ = std::thread([this] {
      pthread_setname_np(pthread_self(), "peers");
      void* tag = nullptr;
      for (bool ok = false; queue_->Next(&tag, &ok);) {
        (*static_cast<Step*>(tag))(ok);
        // Here, as a step must not destroy itself.
        inbound_.remove_if([](const Inbound& each) { return each.ended; });
      }
    });
    return absl::OkStatus();
  }

  void Adopt(int listener, pmem::UniqueFd connection) override {
    // A ping cannot pass a snapshot that is stuck on its way to a dead member.
    setsockopt(connection.get(), IPPROTO_TCP, TCP_USER_TIMEOUT,
               &kInboundPatienceMs, sizeof(kInboundPatienceMs));
    grpc::experimental::ExternalConnectionAcceptor::NewConnectionParameters
        parameters;
    parameters.listener_fd = listener;
    parameters.fd = connection.Release();
    entrance_->HandleNewConnection(&parameters);
  }

  void Connect(const replication::Member& to) override { LinkTo(to).Open(); }
  void Send(const replication::Member& to,
            replication::Message message) override {
    LinkTo(to).Send(std::move(message));
  }

  absl::StatusOr<uint64_t> PullSnapshot(const replication::Member& from,
                                        const pmem::StoreId& store,
                                        HeldSegments held,
                                        engine::SnapshotSink& sink,
                                        const std::stop_token& stop) override {
    const auto stub = peer::Peer::NewStub(
        OpenChannel(from.peer_address, options_.peer_tls, kSnapshotPatience));
    grpc::ClientContext context;
    const std::stop_callback cancel(stop, [&context] { context.TryCancel(); });
    peer::SnapshotRequest request;
    request.set_group(options_.group);
    request.set_store_id(pmem::FormatStoreId(store));
    for (const engine::HeldSegment& file : held) {
      request.mutable_held_files()->append(pmem::BytesOf(file));
    }
    const auto reader = stub->Snapshot(&context, request);
    engine::SnapshotDecoder decoder(sink);
    absl::Status status;
    uint64_t bytes = 0;
    for (peer::SnapshotChunk next; status.ok() && reader->Read(&next);) {
      bytes += next.chunk().size();
      status = decoder.Add(next.chunk());
    }
    if (!status.ok()) context.TryCancel();
    status.Update(FromGrpcStatus(reader->Finish()));
    if (decoder.done()) return bytes;
    return status.ok() ? absl::DataLossError("it ended too soon") : status;
  }

 private:
  struct Inbound {
    grpc::ServerContext context;
    grpc::ServerAsyncReader<peer::DeliverResponse, peer::Packet> reader{
        &context};
    peer::Packet packet;
    Step arrived;
    Step read;
    Step finished = [this](bool /*ok*/) { ended = true; };
    bool ended = false;
  };

  PeerLink& LinkTo(const replication::Member& to) {
    const std::lock_guard lock(links_mutex_);
    return links_.try_emplace(to.peer_address, options_, to, *queue_)
        .first->second;
  }

  void AwaitStream() {
    Inbound& in = inbound_.emplace_back();
    in.arrived = [this, &in](bool ok) { OnArrived(in, ok); };
    in.read = [this, &in](bool ok) { OnRead(in, ok); };
    RequestDeliver(&in.context, &in.reader, queue_.get(), queue_.get(),
                   &in.arrived);
  }

  void OnArrived(Inbound& in, bool ok) {
    const std::lock_guard lock(inbound_mutex_);
    in.ended = !ok || stopping_;
    if (in.ended) return;
    if (inbound_.size() > kMaxInboundStreams) {
      in.reader.FinishWithError({grpc::RESOURCE_EXHAUSTED, "too many peers"},
                                &in.finished);
    } else {
      in.reader.Read(&in.packet, &in.read);
    }
    AwaitStream();
  }

  void OnRead(Inbound& in, bool ok) {
    const absl::Status status =
        ok ? Unpack(in.packet) : absl::UnavailableError("the stream ended");
    const std::lock_guard lock(inbound_mutex_);
    in.ended = stopping_;
    if (in.ended) return;
    if (status.ok()) {
      in.reader.Read(&in.packet, &in.read);
    } else {
      in.reader.FinishWithError(ToGrpcStatus(status), &in.finished);
    }
  }

  absl::Status CheckGroup(const std::string& group) const {
    if (group == options_.group) return absl::OkStatus();
    return absl::FailedPreconditionError(
        absl::StrFormat("it belongs to the group %s, and not to %s",
                        Quote(options_.group), Quote(group)));
  }

  // The sender reports a refusal, and the protocol sends again what was lost.
  absl::Status Unpack(peer::Packet& packet) const {
    FIRMLOG_RETURN_IF_ERROR(CheckGroup(packet.group()));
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

  grpc::Status Snapshot(
      grpc::ServerContext* /*context*/, const peer::SnapshotRequest* request,
      grpc::ServerWriter<peer::SnapshotChunk>* writer) override {
    if (const absl::Status status = CheckGroup(request->group());
        !status.ok()) {
      return ToGrpcStatus(status);
    }
    if (!snapshot_slots_.try_acquire()) {
      return {grpc::RESOURCE_EXHAUSTED,
              absl::StrFormat("it is sending %d others", kMaxSnapshots)};
    }
    std::vector<engine::HeldSegment> held;
    for (std::string_view rest = request->held_files();
         rest.size() >= sizeof(engine::HeldSegment);
         rest.remove_prefix(sizeof(engine::HeldSegment))) {
      held.push_back(pmem::Load<engine::HeldSegment>(rest.data()));
    }
    const absl::Status status = handlers_.snapshot(
        request->store_id(), held, [writer](std::string chunk) {
          peer::SnapshotChunk next;
          next.set_chunk(std::move(chunk));
          return writer->Write(next);
        });
    snapshot_slots_.release();
    return ToGrpcStatus(status);
  }

  const Options& options_;
  const Handlers handlers_;
  std::counting_semaphore<kMaxSnapshots> snapshot_slots_{kMaxSnapshots};
  std::unique_ptr<grpc::ServerCompletionQueue> queue_;
  std::unique_ptr<grpc::experimental::ExternalConnectionAcceptor> entrance_;
  std::unique_ptr<grpc::Server> server_;

  std::mutex links_mutex_;
  std::map<std::string, PeerLink> links_;  // By address.

  std::list<Inbound> inbound_;  // The thread's own.
  // No operation may begin once the queue is shut down.
  std::mutex inbound_mutex_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<PeerNetwork>> PeerNetwork::Start(
    const Options& options, Handlers handlers) {
  auto network =
      std::make_unique<GrpcPeerNetwork>(options, std::move(handlers));
  FIRMLOG_RETURN_IF_ERROR(network->Serve());
  return network;
}

}  // namespace firmlog::cluster
