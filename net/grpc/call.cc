#include "net/grpc/call.h"

#include <utility>

namespace firmlog::net {

Call::Call(Loop& loop, std::shared_ptr<Stream> stream,
           std::shared_ptr<const Peer> peer, size_t neighbours,
           const Service& service, std::function<void()> on_ended)
    : loop_(loop),
      stream_(std::move(stream)),
      peer_(std::move(peer)),
      neighbours_(neighbours),
      on_ended_(std::move(on_ended)),
      whole_(Run(service)),
      routine_(whole_.handle()) {
  stream_->set_listener(&progress_);
  if (const auto timeout = stream_->headers().timeout) {
    deadline_.emplace(loop_, expired_).Start(*timeout);
  }
  Wake();
}

Call::~Call() { stream_->set_listener(nullptr); }

Routine Call::Run(const Service& service) {
  Routine served = service(*this);
  const absl::Status status = co_await served;
  if (!on_loop_ || !stream_->closed()) {
    Routine end = Conclude({status.code(), std::string(status.message())});
    (co_await end).IgnoreError();
  }
  // Only that event destroys the call, since it may be queued.
  pause_.reset();
  ended_ = true;
  Wake();
  co_return absl::OkStatus();
}

Routine Call::Conclude(Trailers trailers) {
  if (!on_loop_) co_await MoveToLoop();
  stream_->Finish(std::move(trailers));
  while (!stream_->closed()) co_await Progress();
  co_return absl::OkStatus();
}

void Call::Stop() {
  stopping_ = true;
  Wake();
}

void Call::WakeNow() {
  if (awaits_progress_.exchange(false)) routine_.resume();
}

void Call::Resume(WorkerPool* workers) {
  on_loop_ = workers == nullptr;
  on_loop_ ? loop_.Post(moved_) : workers->Post(moved_);
}

void Call::OnProgress() {
  // A copy, as the call destroys the original.
  ended_ ? std::function(on_ended_)() : WakeNow();
}

void Call::OnDeadline() {
  stream_->Abort(absl::StatusCode::kDeadlineExceeded, "Deadline Exceeded");
}

}  // namespace firmlog::net
