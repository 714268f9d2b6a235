// LogService.Read.

#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "firmlog/names.h"
#include "pmem/check.h"
#include "proto/convert.h"
#include "server/grpc/bounds.h"
#include "server/grpc/calls.h"
#include "server/grpc/wire.h"

namespace firmlog::server {
namespace {

constexpr net::Millis kRoomRetryInterval{100};

absl::Status ParseReadRequest(std::string_view bytes,
                              v1::ReadRequest& request) {
  FIRMLOG_RETURN_IF_ERROR(ParseRequest(bytes, request));
  // The engine would take an empty name to mean the oldest record.
  return request.has_cursor() ? CheckCursorName(request.cursor())
                              : absl::OkStatus();
}

// A reader, the response that it is sending, and the one after that.
class Reading {
 public:
  Reading(Rpc& rpc, const std::string& log,
          std::unique_ptr<engine::Reader> reader)
      : rpc_(rpc), log_(log), reader_(std::move(reader)) {
    WireWriter opening;
    Prepare(opening);
  }
  ~Reading() { budget().Subtract(sending_.size() + next_.size()); }

  engine::Reader& reader() { return *reader_; }
  const engine::ReadProgress& progress() const { return progress_; }
  bool needs_room() const { return needs_room_; }
  bool recalled() const { return loan_.has_value() && loan_->recalled(); }
  // Whether to read the next chunk while this one is sent.
  bool may_read_ahead() {
    return !progress_.caught_up && !progress_.finished && !needs_room_ &&
           !loan_.has_value() && !budget().crowded();
  }

  // On a worker. It leaves no response if there is no news.
  absl::Status ReadChunk() {
    thread_local WireWriter response;
    response.Clear();
    needs_room_ = false;
    const bool crowded = budget().crowded();
    const size_t max_own_bytes = crowded ? kSmallReadChunkBytes : SIZE_MAX;
    const auto take = [&](const engine::StoredRecord& record) {
      if (loan_.has_value()) return false;  // It goes last in its response.
      if (record.record.packed.size() <= max_own_bytes) {
        response.AddReadRecord(record);
        return true;
      }
      budget().Lend(reader_->log_id(), record, rpc_.call, loan_);
      needs_room_ = !loan_.has_value();
      return loan_.has_value();
    };
    FIRMLOG_ASSIGN_OR_RETURN(
        const engine::ReadProgress progress,
        reader_->Offer(crowded ? kSmallReadChunkBytes : kReadChunkBytes, take));
    // The rules may have changed since the call began.
    FIRMLOG_RETURN_IF_ERROR(rpc_.caller.Check(security::kRead, log_));
    const bool news = reader_->next_lsn() != sent_next_lsn_ ||
                      progress.caught_up != progress_.caught_up;
    progress_ = progress;
    if (news) Prepare(response);
    return absl::OkStatus();
  }

  // On the loop, or in its stead. A second call does nothing.
  void Send() {
    if (next_.empty()) return;
    sending_.swap(next_);
    // A message's fields may come in any order.
    rpc_.stream.Lend(sending_, loan_ ? loan_->bytes() : std::string_view());
  }

  // Once the stream is drained.
  void Forget() {
    budget().Subtract(sending_.size());
    std::string().swap(sending_);
    if (next_.empty()) loan_.reset();
  }

 private:
  void Prepare(WireWriter& response) {
    sent_next_lsn_ = reader_->next_lsn();
    response.AddReadPosition(sent_next_lsn_, progress_.caught_up,
                             reader_->log_id(), reader_->end_lsn());
    next_ = response.bytes();
    budget().Add(next_.size());
  }

  ReadBudget& budget() { return rpc_.commons.read_budget; }

  Rpc& rpc_;
  const std::string& log_;
  const std::unique_ptr<engine::Reader> reader_;
  engine::ReadProgress progress_;
  uint64_t sent_next_lsn_ = 0;
  std::string sending_;
  std::string next_;
  std::optional<ReadBudget::Loan> loan_;  // Part of the later of those.
  bool needs_room_ = false;
};

}  // namespace

// Goes round: a worker reads a chunk, the loop sends it, and a read that has
// caught up waits for the engine. It holds a thread only in the first.
net::Routine ServeRead(Rpc& rpc) {
  net::Call& call = rpc.call;
  Commons& commons = rpc.commons;
  v1::ReadRequest request;
  if (absl::Status status = ParseReadRequest(rpc.request, request);
      !status.ok()) {
    co_return status;
  }
  auto opening =
      commons.engine.NewReader(LogRefOf(request), FromProto(request));
  co_await call.Await(opening, &commons.read_workers);
  auto reader = opening.Take();
  if (!reader.ok()) co_return reader.status();
  Reading reading(rpc, request.log(), *std::move(reader));
  for (;;) {
    call.loop().TryBorrow([&reading] { reading.Send(); });
    co_await call.MoveToLoop();
    for (bool ahead = true; ahead;) {
      reading.Send();
      absl::Status status;
      ahead = reading.may_read_ahead() && !call.stopped();
      if (ahead) {
        co_await call.MoveTo(commons.read_workers);
        status = reading.ReadChunk();
        co_await call.MoveToLoop();
      }
      while (!rpc.stream.Drained()) {
        if (reading.recalled()) {
          // Clients resume after this code.
          rpc.stream.Abort(
              absl::StatusCode::kUnavailable,
              "this read had stalled, and others needed its memory: resume it");
        } else {
          co_await call.Progress();
        }
      }
      reading.Forget();
      if (!status.ok()) co_return status;
    }
    if (reading.progress().finished) co_return absl::OkStatus();
    while (!call.stopped() && reading.needs_room() &&
           commons.read_budget.crowded() && !commons.read_budget.MakeRoom()) {
      co_await call.Progress(kRoomRetryInterval);
    }
    net::WorkerPool& workers = reading.progress().overdue
                                   ? commons.control_workers
                                   : commons.read_workers;
    const auto wake = [&call, &workers] { call.WakeAmong(workers); };
    const auto await_news = [&reading, wake] {
      if (!reading.progress().caught_up || !reading.reader().Watch(wake))
        wake();
    };
    while (call.on_loop()) {
      if (call.stopped()) co_return StoppingError();
      co_await call.ProgressAfter(await_news);
      if (call.on_loop()) reading.reader().Unwatch();
    }
    if (absl::Status status = reading.ReadChunk(); !status.ok()) {
      co_return status;
    }
  }
}

}  // namespace firmlog::server
