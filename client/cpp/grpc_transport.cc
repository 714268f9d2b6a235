// An append session over gRPC. Whoever waits on the completion queue also reads
// the socket, so an answer reaches its caller with no hand-off.

#include <grpcpp/completion_queue.h>
#include <grpcpp/generic/generic_stub.h>

#include <deque>
#include <memory>
#include <optional>
#include <utility>

#include "client/cpp/connector.h"
#include "client/cpp/probe.h"
#include "client/cpp/wire.h"
#include "firmlog/limits.h"
#include "pmem/check.h"
#include "proto/convert.h"

namespace firmlog::client {
namespace {

// In packed bytes. Batches join a message up to this, far below gRPC's 4 MiB.
constexpr size_t kMaxMessageBytes = size_t{512} << 10;
constexpr size_t kBatchOverheadBytes = 2 * kMaxNameBytes + 128;
// A message costs far more than a record. With few small ones unanswered,
// concurrent calls merge while they wait for their turn.
constexpr size_t kSmallMessageBytes = size_t{64} << 10;
constexpr size_t kMaxSmallMessages = 2;

class GrpcTransport final : public Transport {
 public:
  GrpcTransport(Connector& connector, std::shared_ptr<Link> link)
      : connector_(connector),
        link_(std::move(link)),
        context_(connector, {}, link_.get()),
        stream_(grpc::GenericStub(link_->channel)
                    .PrepareCall(&context_, MethodPath("AppendSession"),
                                 &events_)) {
    stream_->StartCall(&request_);
  }

  ~GrpcTransport() override {
    context_.TryCancel();
    DrainEvents(events_);
  }

  // Returns whether the call started.
  bool Start(Time deadline) {
    const std::optional<Event> started = NextEvent(ToGrpcTime(deadline));
    if (!started || !started->ok) return false;
    stream_->Read(&response_, &response_);
    return true;
  }

  bool Send(const BatchView& batch) override {
    const size_t bytes = batch.records.size() + kBatchOverheadBytes;
    if (writing_ || ended_ || small_messages_.size() == kMaxSmallMessages ||
        request_batches_ == kMaxSessionMessageBatches ||
        (request_bytes_ > 0 && request_bytes_ + bytes > kMaxMessageBytes)) {
      return false;
    }
    EncodeSessionBatch(batch, request_);
    ++request_batches_;
    request_bytes_ += bytes;
    return true;
  }

  void Flush() override {
    if (request_bytes_ == 0) return;
    stream_->Write(wire::ToByteBuffer(request_.bytes()), &request_);
    writing_ = true;
    sent_ += std::exchange(request_batches_, 0);
    if (request_bytes_ < kSmallMessageBytes) small_messages_.push_back(sent_);
    request_bytes_ = 0;
    request_.Clear();
  }

  absl::Status Poll(AnswerSink& sink) override {
    // Straight after a Wait(), asking for more would only cost a system call.
    if (awaited_) return Handle(*std::exchange(awaited_, std::nullopt), sink);
    while (const auto event = NextEvent(gpr_inf_past(GPR_CLOCK_MONOTONIC))) {
      if (absl::Status end = Handle(*event, sink); !end.ok()) return end;
    }
    return absl::OkStatus();
  }

  void Wait(Duration timeout, Duration /*spin*/) override {
    awaited_ = NextEvent(ToGrpcTime(After(Clock::now(), timeout)));
  }

  bool spins() const override { return false; }

 private:
  // The tag of an operation is the address of the member that it uses.
  struct Event {
    void* tag = nullptr;
    bool ok = false;
  };

  std::optional<Event> NextEvent(gpr_timespec deadline) {
    Event event;
    if (events_.AsyncNext(&event.tag, &event.ok, deadline) !=
        grpc::CompletionQueue::GOT_EVENT) {
      return std::nullopt;
    }
    return event;
  }

  absl::Status Handle(Event event, AnswerSink& sink) {
    if (event.tag == &request_) {
      writing_ = !event.ok;  // After a failure the read fails too.
    } else if (event.tag == &status_) {
      connector_.Drop(*link_);
      if (link_->silent) return WentSilent();
      absl::Status end = FromGrpcStatus(status_);
      if (IsPermanent(end)) return end;
      return MakeError({Reason::kUnavailable, Outcome::kUnknown},
                       absl::StrCat("the session with the daemon ended",
                                    end.ok() ? "" : ": ", end.message()));
    } else if (event.ok) {
      link_->last_heard = CoarseNow();
      FIRMLOG_RETURN_IF_ERROR(Deliver(sink));
      stream_->Read(&response_, &response_);
    } else {
      ended_ = true;
      stream_->Finish(&status_, &status_);
    }
    return absl::OkStatus();
  }

  absl::Status Deliver(AnswerSink& sink) {
    FIRMLOG_ASSIGN_OR_RETURN(
        const size_t count,
        DecodeSessionResponse(flattener_.Take(response_), sink));
    answered_ += count;
    while (!small_messages_.empty() && small_messages_.front() <= answered_) {
      small_messages_.pop_front();
    }
    return absl::OkStatus();
  }

  Connector& connector_;
  const std::shared_ptr<Link> link_;
  grpc::CompletionQueue events_;
  Connector::Context context_;
  wire::MessageBuffer request_;
  grpc::ByteBuffer response_;
  wire::Flattener flattener_;
  grpc::Status status_;
  const std::unique_ptr<grpc::GenericClientAsyncReaderWriter> stream_;

  std::optional<Event> awaited_;
  bool writing_ = false;
  bool ended_ = false;
  size_t request_bytes_ = 0;
  size_t request_batches_ = 0;
  // Counts of batches. A small message is known by `sent_` just after it.
  uint64_t sent_ = 0;
  uint64_t answered_ = 0;
  std::deque<uint64_t> small_messages_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Transport>> OpenGrpcTransport(
    Connector& connector, std::shared_ptr<Link> link, Time deadline) {
  auto transport = std::make_unique<GrpcTransport>(connector, std::move(link));
  if (transport->Start(deadline)) return transport;
  return Refusal(Reason::kUnavailable, "cannot start an append session");
}

}  // namespace firmlog::client
