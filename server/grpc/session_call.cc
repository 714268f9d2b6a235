// LogService.AppendSession.

#include <optional>
#include <vector>

#include "pmem/check.h"
#include "proto/convert.h"
#include "server/grpc/bounds.h"
#include "server/grpc/calls.h"
#include "server/grpc/wire.h"

namespace firmlog::server {
namespace {

// Reads ahead of the engine within a window, and writes whatever has been
// answered whenever the last write is out. It sends its status only after every
// result, so a batch with no result before a status was never submitted.
class SessionCall final : public Call, Appender {
 public:
  SessionCall(Lane& lane, const Method& method) : Call(lane, method) {}

 private:
  enum class Input : uint8_t { kIdle, kReading, kQueued };

  void Await(Event& arrived) override { AwaitBidiStream(stream_, arrived); }

  void Start() override {
    // Some clients send nothing until they have the headers.
    writing_ = true;
    stream_.SendInitialMetadata(&written_);
    Advance();
  }

  void Finish(const absl::Status& status) override {
    EndWith(status);
    Advance();
  }

  void Drain() override { Finish(StoppingError()); }

  void OnRead(bool ok) {
    if (ok && !ending_) {
      input_ = Input::kQueued;
      return lane().gate().Queue(*this);
    }
    input_ = Input::kIdle;
    Finish(absl::OkStatus());
  }

  void TakeTurn() override {
    input_ = Input::kIdle;
    if (!ending_) {
      if (const absl::Status status = Submit(); !status.ok())
        return Refuse(status);
    }
    // A read begun ahead of the answer sends its HTTP/2 window update in a
    // packet of its own. TakeAnswers() will advance.
    if (unanswered_batches_ > 0 && lane().commons().quick_barrier &&
        lane().loop().AwaitLonePost()) {
      return;
    }
    Advance();
  }

  absl::Status Submit() {
    thread_local std::vector<std::string_view> batches;
    FIRMLOG_ASSIGN_OR_RETURN(const std::string_view message,
                             TakeBytes(request_, kMaxAppendMessageBytes));
    FIRMLOG_RETURN_IF_ERROR(SplitSessionRequest(message, batches));
    if (!batches.empty()) {
      unanswered_batches_ += batches.size();
      unanswered_bytes_ +=
          lane().gate().Submit(batches, &session_, caller(), *this);
    }
    return absl::OkStatus();
  }

  void TakeAnswers(std::span<engine::AppendRequest* const> answers,
                   size_t charged_bytes) override {
    for (const auto* const answer : answers)
      response_.AddSessionResult(*answer);
    unsent_results_ += answers.size();
    unanswered_batches_ -= answers.size();
    unanswered_bytes_ -= charged_bytes;
    Advance();
  }

  void OnWritten(bool ok) {
    writing_ = false;
    if (!ok) {
      broken_ = true;
      EndWith(absl::CancelledError());
    }
    Advance();
  }

  void EndWith(const absl::Status& status) {
    if (!ending_) ending_ = status;
  }

  // Starts whatever can start now. May destroy the call.
  void Advance() {
    if (!writing_ && unsent_results_ > 0) {
      writing_ = !broken_;
      if (writing_)
        stream_.Write(wire::ToByteBuffer(response_.bytes()), &written_);
      response_.Clear();
      unsent_results_ = 0;
    }
    if (!ending_) {
      if (input_ == Input::kIdle && unanswered_bytes_ < kSessionWindowBytes &&
          unanswered_batches_ + unsent_results_ < kSessionWindowBatches) {
        input_ = Input::kReading;
        stream_.Read(&request_, &read_);
      }
      return;
    }
    if (writing_ || unanswered_batches_ > 0) return;
    if (!status_sent_) {
      status_sent_ = writing_ = true;
      stream_.Finish(ToGrpcStatus(*ending_), &written_);
    } else if (input_ == Input::kIdle) {
      End();
    }
  }

  grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer> stream_{
      &context()};
  grpc::ByteBuffer request_;
  WireWriter response_;
  engine::Session session_;

  Input input_ = Input::kIdle;
  size_t unanswered_batches_ = 0;
  size_t unanswered_bytes_ = 0;
  size_t unsent_results_ = 0;
  bool writing_ = false;
  bool broken_ = false;
  std::optional<absl::Status> ending_;  // Once set, nothing more is submitted.
  bool status_sent_ = false;

  Event read_ = Event::To<&SessionCall::OnRead>(this);
  Event written_ = Event::To<&SessionCall::OnWritten>(this);
};

}  // namespace

std::unique_ptr<Call> NewSessionCall(Lane& lane, const Method& method) {
  return std::make_unique<SessionCall>(lane, method);
}

}  // namespace firmlog::server
