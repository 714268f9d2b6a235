// Calls with one request and one response.

#include <optional>
#include <string>

#include "server/grpc/bounds.h"
#include "server/grpc/calls.h"
#include "server/grpc/wire.h"

namespace firmlog::server {
namespace {

struct LoneAppender final : Appender {
  explicit LoneAppender(Rpc& rpc) : Appender(rpc.call), stream(rpc.stream) {}

  void TakeAnswers(std::span<engine::AppendRequest* const> answers,
                   size_t /*charged_bytes*/) override {
    status = answers.front()->status;
    if (!status->ok()) return;
    WireWriter response;
    response.AddAppendResponse(*answers.front());
    stream.Write(response.bytes());
  }

  net::Stream& stream;
  std::optional<absl::Status> status;
};

}  // namespace

net::Routine ServeAppend(Rpc& rpc) {
  LoneAppender appender(rpc);
  rpc.stream.LimitInput(kMaxAppendMessageBytes, /*is_due=*/true);
  while (!rpc.stream.HasInput(kMaxAppendMessageBytes) && !rpc.call.stopped()) {
    co_await rpc.call.Progress();
  }
  while (!rpc.gate.Admits(appender)) co_await rpc.call.Progress();
  const absl::StatusOr<std::string_view> request =
      rpc.call.stopped() ? StoppingError() : rpc.Take(kMaxAppendMessageBytes);
  if (!request.ok()) {
    rpc.commons.engine.CountRefusal(request.status());
    co_return request.status();
  }
  rpc.gate.Submit({&*request, 1}, nullptr, rpc.caller, appender);
  while (!appender.status) co_await rpc.call.Progress();
  co_return *appender.status;
}

net::Routine ServeUnary(const UnaryMethod& method, Rpc& rpc) {
  using enum UnaryMethod::Blocks;
  net::WorkerPool& workers = rpc.commons.control_workers;
  absl::StatusOr<std::string> response;
  if (method.blocks == kAlways) {
    co_await rpc.call.MoveTo(workers);
    response = method.handler(rpc.request, rpc.caller).Wait();
  } else {
    const bool on_loop = method.blocks == kNever;
    auto pending = method.handler(rpc.request, rpc.caller);
    if (on_loop) rpc.gate.spin().Expect();
    co_await rpc.call.Await(pending, on_loop ? nullptr : &workers);
    if (on_loop) rpc.gate.spin().Came();
    response = pending.Take();
  }
  if (method.blocks != kNever) co_await rpc.call.MoveToLoop();
  if (response.ok()) rpc.stream.Write(*response);
  co_return response.status();
}

}  // namespace firmlog::server
