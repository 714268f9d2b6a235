// LogService.AppendSession.

#include <algorithm>
#include <optional>
#include <vector>

#include "pmem/check.h"
#include "server/grpc/bounds.h"
#include "server/grpc/calls.h"
#include "server/grpc/wire.h"

namespace firmlog::server {
namespace {

// Reads ahead of the engine within a window, and writes whatever has been
// answered whenever the last write is out. It ends only after every result, so
// a batch with no result before a typed status was never submitted.
class SessionCall final : public Appender {
 public:
  explicit SessionCall(Rpc& rpc) : Appender(rpc.call), rpc_(rpc) {}

  // Does what can be done now, and returns the status once that is due.
  std::optional<absl::Status> Advance() {
    net::Stream& stream = rpc_.stream;
    if (unsent_results_ > 0 && stream.Drained()) {
      WriteResults();
      unsent_results_ = 0;
    }
    if (!ending_ && rpc_.call.stopped()) ending_ = StoppingError();
    while (!ending_ && unanswered_bytes_ < kSessionWindowBytes &&
           unanswered_batches_ + unsent_results_ < kSessionWindowBatches &&
           stream.HasInput(kMaxAppendMessageBytes) && rpc_.gate.Admits(*this)) {
      if (stream.exhausted()) {
        ending_ = absl::OkStatus();
      } else if (absl::Status status = Submit(); !status.ok()) {
        rpc_.commons.engine.CountRefusal(status);
        ending_ = std::move(status);
      }
    }
    const bool owes = unanswered_batches_ + unsent_results_ > 0;
    return owes || queued() ? std::nullopt : ending_;
  }

 private:
  void WriteResults() {
    rpc_.stream.Write(response_.bytes());
    response_.Clear();
  }

  absl::Status Submit() {
    thread_local std::vector<std::string_view> batches;
    FIRMLOG_ASSIGN_OR_RETURN(const std::string_view message,
                             rpc_.Take(kMaxAppendMessageBytes));
    FIRMLOG_RETURN_IF_ERROR(SplitSessionRequest(message, batches));
    if (!batches.empty()) {
      unanswered_batches_ += batches.size();
      unanswered_bytes_ +=
          rpc_.gate.Submit(batches, &session_, rpc_.caller, *this);
    }
    return absl::OkStatus();
  }

  void TakeAnswers(std::span<engine::AppendRequest* const> answers,
                   size_t charged_bytes) override {
    for (engine::AppendRequest* const answer : answers) {
      if (response_.bytes().size() >= kSessionResponseBytes) WriteResults();
      response_.AddSessionResult(*answer);
      unsent_results_ += std::max<size_t>(answer->appends().size(), 1);
    }
    unanswered_batches_ -= answers.size();
    unanswered_bytes_ -= charged_bytes;
  }

  Rpc& rpc_;
  WireWriter response_;
  engine::Session session_;
  size_t unanswered_batches_ = 0;
  size_t unanswered_bytes_ = 0;
  size_t unsent_results_ = 0;
  std::optional<absl::Status> ending_;  // Once set, nothing more is submitted.
};

}  // namespace

net::Routine ServeSession(Rpc& rpc) {
  SessionCall session(rpc);
  // Some clients send nothing until they have the headers.
  rpc.stream.SendHeaders();
  for (;;) {
    if (std::optional<absl::Status> status = session.Advance()) {
      co_return *std::move(status);
    }
    co_await rpc.call.Progress();
  }
}

}  // namespace firmlog::server
