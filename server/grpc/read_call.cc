// LogService.Read.

#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <utility>

#include "firmlog/error.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "proto/convert.h"
#include "server/grpc/bounds.h"
#include "server/grpc/calls.h"
#include "server/grpc/wire.h"
#include "server/wire/known_fields.h"

namespace firmlog::server {
namespace {

constexpr net::Millis kRoomRetryInterval{100};

absl::Status ParseReadRequest(std::string_view bytes,
                              v1::ReadRequest& request) {
  FIRMLOG_RETURN_IF_ERROR(ParseRequest(bytes, request));
  for (const v1::Filter& filter : request.filters()) {
    FIRMLOG_RETURN_IF_ERROR(CheckFieldsAreKnown(filter));
    if (filter.test_case() == v1::Filter::TEST_NOT_SET) {
      return Refusal(
          Reason::kInvalidArgument,
          "a filter needs a regex, a header, a header's name or a key");
    }
  }
  // The engine would take an empty name to mean the oldest record.
  return request.has_cursor() ? CheckCursorName(request.cursor())
                              : absl::OkStatus();
}

net::WorkerPool& ReadWorkersOf(Commons& commons, bool searching) {
  return searching ? commons.search_workers : commons.read_workers;
}

// A reader, and its one response under way.
class Reading {
 public:
  Reading(Rpc& rpc, const std::string& log, bool searching,
          std::unique_ptr<engine::Reader> reader)
      : rpc_(rpc),
        log_(log),
        searching_(searching),
        reader_(std::move(reader)) {
    WireWriter opening;
    Respond(opening);
  }
  ~Reading() { Forget(); }

  engine::Reader& reader() { return *reader_; }
  const engine::ReadProgress& progress() const { return progress_; }
  bool needs_room() const { return needs_room_; }
  bool recalled() const { return loan_.has_value() && loan_->recalled(); }

  // On a worker. It goes on while the socket takes all, and nobody else wants
  // the worker.
  absl::Status ReadOn() {
    do {
      FIRMLOG_RETURN_IF_ERROR(ReadChunk());
      // A search never blocks, and the sequencer may be waiting for this core.
      if (searching_) std::this_thread::yield();
    } while (sent_at_once_ && !progress_.caught_up && !progress_.finished &&
             !needs_room_ && !loan_.has_value() &&
             !ReadWorkersOf(rpc_.commons, searching_).HasBacklog());
    return absl::OkStatus();
  }

  // On the loop, unless the worker has done it.
  void Send() {
    if (std::exchange(is_unsent_, false)) Lend(response_);
  }

  // Once the stream is drained.
  void Forget() {
    budget().Subtract(response_.size());
    std::string().swap(response_);
    loan_.reset();
  }

 private:
  // It gives no response if there is no news.
  absl::Status ReadChunk() {
    thread_local WireWriter response;
    response.Clear();
    needs_room_ = sent_at_once_ = false;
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
                      progress.scanned_records != 0 ||
                      progress.caught_up != progress_.caught_up;
    progress_ = progress;
    if (news) Respond(response);
    return absl::OkStatus();
  }

  // It keeps a copy only of what the socket does not take at once.
  void Respond(WireWriter& response) {
    sent_next_lsn_ = reader_->next_lsn();
    response.AddReadPosition(sent_next_lsn_, progress_.caught_up,
                             reader_->log_id(), reader_->end_lsn());
    response.AddReadProgress(searching_, progress_);
    is_unsent_ = !rpc_.call.loop().TryBorrow([&] {
      Lend(response.bytes());
      rpc_.stream.MoveLent(response_);
      sent_at_once_ = rpc_.stream.Drained() && !rpc_.call.stopped();
    });
    if (is_unsent_) response_ = response.bytes();
    budget().Add(response_.size());
  }

  void Lend(std::string_view response) {
    // A message's fields may come in any order.
    rpc_.stream.Lend(response, loan_ ? loan_->bytes() : std::string_view());
  }

  ReadBudget& budget() { return rpc_.commons.read_budget; }

  Rpc& rpc_;
  const std::string& log_;
  const bool searching_;
  const std::unique_ptr<engine::Reader> reader_;
  engine::ReadProgress progress_;
  uint64_t sent_next_lsn_ = 0;
  std::string response_;
  std::optional<ReadBudget::Loan> loan_;
  bool is_unsent_ = false;
  bool sent_at_once_ = false;
  bool needs_room_ = false;
};

}  // namespace

// Goes round: a worker reads and sends, the loop sends what is left, and a read
// that has caught up waits for the engine. It holds a thread only in the first.
net::Routine ServeRead(Rpc& rpc) {
  net::Call& call = rpc.call;
  Commons& commons = rpc.commons;
  v1::ReadRequest request;
  if (absl::Status status = ParseReadRequest(rpc.request, request);
      !status.ok()) {
    co_return status;
  }
  const bool searching = request.reverse() || !request.filters().empty();
  net::WorkerPool& read_workers = ReadWorkersOf(commons, searching);
  auto opening =
      commons.engine.NewReader(LogRefOf(request), FromProto(request));
  co_await call.Await(opening, &read_workers);
  auto reader = opening.Take();
  if (!reader.ok()) co_return reader.status();
  Reading reading(rpc, request.log(), searching, *std::move(reader));
  for (;;) {
    co_await call.MoveToLoop();
    reading.Send();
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
    if (reading.progress().finished) co_return absl::OkStatus();
    while (!call.stopped() && reading.needs_room() &&
           commons.read_budget.crowded() && !commons.read_budget.MakeRoom()) {
      co_await call.Progress(kRoomRetryInterval);
    }
    net::WorkerPool& workers =
        reading.progress().overdue ? commons.control_workers : read_workers;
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
    if (absl::Status status = reading.ReadOn(); !status.ok()) {
      co_return status;
    }
  }
}

}  // namespace firmlog::server
