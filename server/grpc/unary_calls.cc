// Calls with one request and one response.

#include <string>

#include "proto/convert.h"
#include "server/grpc/bounds.h"
#include "server/grpc/calls.h"
#include "server/grpc/wire.h"

namespace firmlog::server {
namespace {

// Respond() and Finish() may be called on any thread, as its last use of the
// call.
class UnaryCallBase : public Call {
 protected:
  using Call::Call;

  void Respond(std::string_view response) {
    responder_.Finish(wire::ToByteBuffer(response), grpc::Status::OK,
                      &finished_);
  }
  void Finish(const absl::Status& status) final {
    responder_.FinishWithError(ToGrpcStatus(status), &finished_);
  }
  absl::StatusOr<std::string_view> TakeRequest(size_t max_bytes) {
    return TakeBytes(request_, max_bytes);
  }

 private:
  void Await(Event& arrived) final {
    AwaitUnary(request_, responder_, arrived);
  }
  void OnFinished() { End(); }

  grpc::ByteBuffer request_;
  grpc::ServerAsyncResponseWriter<grpc::ByteBuffer> responder_{&context()};
  Event finished_ = Event::To<&UnaryCallBase::OnFinished>(this);
};

class UnaryCall final : public UnaryCallBase {
 public:
  UnaryCall(Lane& lane, const Method& method, const UnaryMethod& unary)
      : UnaryCallBase(lane, method), unary_(unary) {}

 private:
  void Start() override {
    const auto request = TakeRequest(kMaxOtherMessageBytes);
    if (!request.ok()) return Finish(request.status());
    if (unary_.blocks == UnaryMethod::Blocks::kAlways) {
      request_bytes_ = *request;
      return lane().commons().control_workers.Post(run_);
    }
    pending_ = unary_.handler(*request, caller());
    if (unary_.blocks == UnaryMethod::Blocks::kTakingItsResult) {
      return pending_.Start(
          [this] { lane().commons().control_workers.Post(take_); });
    }
    lane().loop().ExpectPost();
    pending_.Start([this] { lane().loop().Post(take_); });
  }

  void Run() { Answer(unary_.handler(request_bytes_, caller()).Wait()); }
  void Take() {
    if (unary_.blocks == UnaryMethod::Blocks::kNever)
      lane().loop().ExpectedPostArrived();
    Answer(pending_.Take());
  }
  void Answer(const absl::StatusOr<std::string>& response) {
    response.ok() ? Respond(*response) : Finish(response.status());
  }

  const UnaryMethod& unary_;
  std::string request_bytes_;
  engine::PendingOr<std::string> pending_;
  Event run_ = Event::To<&UnaryCall::Run>(this);
  Event take_ = Event::To<&UnaryCall::Take>(this);
};

class AppendCall final : public UnaryCallBase, Appender {
 public:
  AppendCall(Lane& lane, const Method& method) : UnaryCallBase(lane, method) {}

 private:
  void Start() override { lane().gate().Queue(*this); }

  void TakeTurn() override {
    const auto request = TakeRequest(kMaxAppendMessageBytes);
    if (!request.ok()) return Refuse(request.status());
    lane().gate().Submit({&*request, 1}, nullptr, caller(), *this);
  }

  void TakeAnswers(std::span<engine::AppendRequest* const> answers,
                   size_t /*charged_bytes*/) override {
    const engine::AppendRequest& answer = *answers.front();
    if (!answer.status.ok()) return Finish(answer.status);
    WireWriter response;
    response.AddAppendResponse(answer.result);
    Respond(response.bytes());
  }
};

}  // namespace

std::unique_ptr<Call> NewUnaryCall(Lane& lane, const Method& method,
                                   const UnaryMethod& unary) {
  return std::make_unique<UnaryCall>(lane, method, unary);
}

std::unique_ptr<Call> NewAppendCall(Lane& lane, const Method& method) {
  return std::make_unique<AppendCall>(lane, method);
}

}  // namespace firmlog::server
