// Calls with one request and a stream of responses.

#ifndef FIRMLOG_SERVER_GRPC_SERVER_STREAM_CALL_H_
#define FIRMLOG_SERVER_GRPC_SERVER_STREAM_CALL_H_

#include <atomic>
#include <string_view>

#include "proto/convert.h"
#include "server/grpc/bounds.h"
#include "server/grpc/call.h"

namespace firmlog::server {

// Has one write under way at a time. The thread that calls Write() or Finish()
// may be any, and must then leave the call alone.
class ServerStreamCall : public Call {
 protected:
  using Call::Call;

  // Follows each Write(), whether or not the client is still there.
  virtual void OnWritten() = 0;
  // stopped() has turned true. A call that is idle must Finish().
  virtual void OnStopped() = 0;

  // Whether the client has gone or the daemon is stopping. Any thread.
  bool stopped() const { return stopped_.load(); }

  absl::StatusOr<std::string_view> TakeRequest(
      size_t max_bytes = kMaxOtherMessageBytes) {
    return TakeBytes(request_, max_bytes);
  }
  void Write(std::string_view response) { Write(wire::ToByteBuffer(response)); }
  void Write(const grpc::ByteBuffer& response) {
    writer_.Write(response, &written_);
  }
  void Finish(const absl::Status& status) final {
    writer_.Finish(ToGrpcStatus(status), &finished_);
  }

 private:
  void Await(Event& arrived) final {
    context().AsyncNotifyWhenDone(&closed_);
    AwaitServerStream(request_, writer_, arrived);
  }
  void Drain() final {
    if (!stopped_.exchange(true)) OnStopped();
  }
  void OnWriteDone(bool ok) {
    if (!ok) stopped_.store(true);
    OnWritten();
  }
  void OnClosed() {
    Drain();
    Release();
  }
  void Release() {
    if (--holds_ == 0) End();
  }

  grpc::ByteBuffer request_;
  grpc::ServerAsyncWriter<grpc::ByteBuffer> writer_{&context()};
  std::atomic<bool> stopped_ = false;
  int holds_ = 2;  // `finished_` and `closed_`, which fire in either order.
  Event written_ = Event::To<&ServerStreamCall::OnWriteDone>(this);
  Event finished_ = Event::To<&ServerStreamCall::Release>(this);
  Event closed_ = Event::To<&ServerStreamCall::OnClosed>(this);
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_GRPC_SERVER_STREAM_CALL_H_
