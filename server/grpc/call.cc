#include "server/grpc/call.h"

#include <grpcpp/server.h>

#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/grpc/bounds.h"
#include "server/grpc/entrances.h"

namespace firmlog::server {

Lane::Lane(LaneCommons& commons,
           std::unique_ptr<grpc::ServerCompletionQueue> queue,
           std::chrono::nanoseconds spin)
    : commons_(commons),
      loop_(std::move(queue), spin),
      gate_(commons.engine, loop_) {}

Lane::~Lane() = default;

void Lane::Serve(const Method& method) {
  Call& call = *calls_.emplace_front(method.new_call(*this, method));
  call.place_ = calls_.begin();
  call.Await(call.arrived_);
}

void Lane::OnDrain() {
  draining_ = true;
  for (const std::unique_ptr<Call>& call : calls_) {
    if (call->admitted_) call->Drain();
  }
}

void Lane::OnClose() {
  closing_ = true;
  QuitIfDone();
}

void Lane::QuitIfDone() {
  if (closing_ && calls_.empty()) loop_.Quit();
}

void Call::OnArrival(bool ok) {
  if (!ok) return End();  // The server has shut down.
  const absl::Status status = Admit();
  status.ok() ? Start() : Refuse(status);
  lane_.Serve(method_);
}

std::atomic<size_t>& Call::population() {
  LaneCommons& commons = lane_.commons_;
  if (!method_.streams) return commons.unary_calls;
  return method_.appends ? commons.sessions : commons.streams;
}

absl::Status Call::Admit() {
  if (lane_.draining_) return StoppingError();
  if (security::Guard& guard = lane_.commons_.guard; guard.restricts()) {
    caller_ = security::Caller(guard, CredentialsOf(context_));
    FIRMLOG_RETURN_IF_ERROR(Authorize(method_.access, caller_, lone_request_));
  }
  const size_t limit = method_.streams ? kMaxStreams : kMaxUnaryCalls;
  if (population().fetch_add(1) >= limit) {
    population().fetch_sub(1);
    const char* const streams =
        method_.appends ? "append sessions" : "open reads and watches";
    return Refusal(
        Reason::kLimitReached,
        absl::StrFormat("the daemon is at its limit of %d %s", limit,
                        method_.streams ? streams : "calls in progress"),
        limit);
  }
  admitted_ = true;
  return absl::OkStatus();
}

void Call::Refuse(const absl::Status& status) {
  if (method_.appends) lane_.commons_.engine.CountRefusal(status);
  Finish(status);
}

void Call::End() {
  if (admitted_) population().fetch_sub(1);
  Lane& lane = lane_;
  lane.calls_.erase(place_);
  lane.QuitIfDone();
}

void Call::AwaitUnary(
    grpc::ByteBuffer& request,
    grpc::ServerAsyncResponseWriter<grpc::ByteBuffer>& responder,
    Event& arrived) {
  auto* const queue = lane_.loop_.queue();
  lone_request_ = &request;
  method_.service->RequestAsyncUnary(method_.index, &context_, &request,
                                     &responder, queue, queue, &arrived);
}

void Call::AwaitServerStream(grpc::ByteBuffer& request,
                             grpc::ServerAsyncWriter<grpc::ByteBuffer>& writer,
                             Event& arrived) {
  auto* const queue = lane_.loop_.queue();
  lone_request_ = &request;
  method_.service->RequestAsyncServerStreaming(
      method_.index, &context_, &request, &writer, queue, queue, &arrived);
}

void Call::AwaitBidiStream(
    grpc::ServerAsyncReaderWriter<grpc::ByteBuffer, grpc::ByteBuffer>& stream,
    Event& arrived) {
  auto* const queue = lane_.loop_.queue();
  method_.service->RequestAsyncBidiStreaming(method_.index, &context_, &stream,
                                             queue, queue, &arrived);
}

absl::Status StoppingError() {
  return Refusal(Reason::kUnavailable, "the daemon is stopping");
}

absl::StatusOr<std::string_view> TakeBytes(grpc::ByteBuffer& message,
                                           size_t max_bytes) {
  thread_local wire::Flattener flattener;
  if (message.Length() > max_bytes) {
    return Refusal(
        Reason::kTooLarge,
        absl::StrFormat("the request has %d bytes, and the limit is %d",
                        message.Length(), max_bytes));
  }
  if (!message.Valid()) {
    return Refusal(Reason::kInvalidArgument, "the request cannot be read");
  }
  return flattener.Take(message);
}

}  // namespace firmlog::server
