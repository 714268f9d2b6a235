// LogService.Read.

#include <grpcpp/alarm.h>

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <utility>

#include "firmlog/names.h"
#include "pmem/check.h"
#include "server/grpc/calls.h"
#include "server/grpc/server_stream_call.h"
#include "server/grpc/wire.h"

namespace firmlog::server {
namespace {

constexpr int64_t kRoomRetryMillis = 100;

// Goes round: a worker reads a chunk and starts to write it; once it is out,
// the loop sends the call back to a worker or, if it has caught up, has the
// engine do so when there is more. It is in one of those places at a time, and
// holds a thread only in the first.
class ReadCall final : public ServerStreamCall {
 public:
  ReadCall(Lane& lane, const Method& method) : ServerStreamCall(lane, method) {}

 private:
  void Start() override {
    if (const absl::Status status = ParseOwnRequest(); !status.ok())
      return Finish(status);
    opening_ = lane().commons().engine.NewReader(LogRefOf(request_),
                                                 FromProto(request_));
    opening_.Start([this] { lane().commons().read_workers.Post(open_); });
  }

  absl::Status ParseOwnRequest() {
    FIRMLOG_ASSIGN_OR_RETURN(const std::string_view bytes, TakeRequest());
    FIRMLOG_RETURN_IF_ERROR(ParseRequest(bytes, request_));
    // The engine would take an empty name to mean the oldest record.
    return request_.has_cursor() ? CheckCursorName(request_.cursor())
                                 : absl::OkStatus();
  }

  // On a worker.
  void Open() {
    if (stopped()) return Finish(StoppingError());
    auto reader = opening_.Take();
    if (!reader.ok()) return Finish(reader.status());
    reader_ = *std::move(reader);
    WireWriter response;
    Send(response);
  }

  // On a worker.
  void ReadChunk() {
    if (stopped()) return Finish(StoppingError());
    thread_local WireWriter response;
    response.Clear();
    const bool crowded = budget().crowded();
    const size_t max_own_bytes = crowded ? kSmallReadChunkBytes : SIZE_MAX;
    const auto take = [&](const engine::StoredRecord& record) {
      if (loan_.has_value()) return false;  // It goes last in its response.
      if (record.record.packed.size() <= max_own_bytes) {
        response.AddReadRecord(record);
        return true;
      }
      budget().Lend(reader_->log_id(), record, context(), loan_);
      needs_room_ = !loan_.has_value();
      return loan_.has_value();
    };
    const auto progress =
        reader_->Offer(crowded ? kSmallReadChunkBytes : kReadChunkBytes, take);
    if (!progress.ok()) return Finish(progress.status());
    // The rules may have changed since the call began.
    const absl::Status allowed =
        caller().Check(security::kRead, request_.log());
    if (!allowed.ok()) return Finish(allowed);
    const bool news = reader_->next_lsn() != sent_next_lsn_ ||
                      progress->caught_up != progress_.caught_up;
    progress_ = *progress;
    news ? Send(response) : lane().loop().Post(go_on_);
  }

  void Send(WireWriter& response) {
    sent_next_lsn_ = reader_->next_lsn();
    response.AddReadPosition(sent_next_lsn_, progress_.caught_up,
                             reader_->log_id(), reader_->end_lsn());
    unsent_bytes_ = response.bytes().size();
    budget().Add(unsent_bytes_);
    if (!loan_.has_value()) return Write(response.bytes());
    // A message's fields may come in any order.
    const std::array<grpc::Slice, 2> parts = {
        grpc::Slice(response.bytes().data(), unsent_bytes_), loan_->bytes()};
    Write(grpc::ByteBuffer(parts.data(), parts.size()));
  }

  void OnWritten() override {
    budget().Subtract(unsent_bytes_);
    loan_.reset();
    GoOn();
  }

  void GoOn() {
    if (progress_.finished) return Finish(absl::OkStatus());
    if (stopped()) return Finish(StoppingError());
    if (needs_room_ && budget().crowded() && !budget().MakeRoom()) {
      return retry_.Set(
          lane().loop().queue(),
          gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                       gpr_time_from_millis(kRoomRetryMillis, GPR_TIMESPAN)),
          &go_on_);
    }
    needs_room_ = false;
    watching_.store(true);
    if (!progress_.caught_up || !reader_->Watch([this] { Wake(); })) Wake();
  }

  // On any thread. It races with OnStopped() for the idle call.
  void Wake() {
    if (!watching_.exchange(false)) return;
    LaneCommons& commons = lane().commons();
    (progress_.overdue ? commons.control_workers : commons.read_workers)
        .Post(read_chunk_);
  }

  void OnStopped() override {
    if (!watching_.exchange(false)) return;
    reader_->Unwatch();
    Finish(StoppingError());
  }

  ReadBudget& budget() { return lane().commons().read_budget; }

  v1::ReadRequest request_;
  engine::PendingOr<std::unique_ptr<engine::Reader>> opening_;
  engine::ReadProgress progress_;
  uint64_t sent_next_lsn_ = 0;
  size_t unsent_bytes_ = 0;
  std::optional<ReadBudget::Loan> loan_;
  bool needs_room_ = false;
  grpc::Alarm retry_;
  std::atomic<bool> watching_ = false;
  Event open_ = Event::To<&ReadCall::Open>(this);
  Event read_chunk_ = Event::To<&ReadCall::ReadChunk>(this);
  Event go_on_ = Event::To<&ReadCall::GoOn>(this);
  std::unique_ptr<engine::Reader> reader_;
};

}  // namespace

std::unique_ptr<Call> NewReadCall(Lane& lane, const Method& method) {
  return std::make_unique<ReadCall>(lane, method);
}

}  // namespace firmlog::server
