// The messages of one gRPC call, in both directions.

#ifndef FIRMLOG_NET_GRPC_STREAM_H_
#define FIRMLOG_NET_GRPC_STREAM_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "net/grpc/headers.h"
#include "net/io/loop.h"

namespace firmlog::net {

class Connection;

// It may outlive its connection. For its loop's thread.
class Stream {
 public:
  explicit Stream(Connection& connection);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;

  const Headers& headers() const { return headers_; }
  // Deferred whenever HasInput(), Drained(), open() or closed() may have
  // changed. It may be null.
  void set_listener(Event* listener) { listener_ = listener; }

  // False once it is finished, aborted or closed. Writes then do nothing.
  bool open() const { return !closed() && !ending_.has_value(); }
  // Whether nothing more will be received.
  bool ended() const { return closed() || input_ended_; }
  // Whether nothing more will be sent or received.
  bool closed() const { return connection_ == nullptr; }

  // Whether Take() is due. If not, it lets the sender go on.
  bool HasInput(size_t max_bytes);
  // Then: whether the last message has been taken, and the next one's size.
  bool exhausted() const { return input_ended_ && unread().empty(); }
  size_t announced_bytes() const;
  // The next message, which lasts until the thread next calls on any stream or
  // returns to the loop. It fails with kOutOfRange after the last one, and with
  // kResourceExhausted for one of more than `max_bytes`.
  absl::StatusOr<std::string_view> Take(size_t max_bytes);
  // For a call of one request, or of small ones. Otherwise a sender may be a
  // flow-control window ahead of Take(), and silent between messages.
  void LimitInput(size_t max_bytes, bool is_due);

  // A server's own go out with its first message, or now.
  void SendHeaders();
  // Each sends one message, and a borrower of the loop may call it. Lend()
  // copies neither part, and nothing may be written until it is Drained().
  void Write(std::string_view message);
  void Lend(std::string_view first, std::string_view second = {});
  // Copies what is unsent of the first part to `place`, and borrows that
  // instead.
  void MoveLent(std::string& place) { lent_[0] = place.assign(lent_[0]); }
  // Whether every message is on its way, or given up.
  bool Drained();
  // Ends it, after the messages so far. A client's trailers are not sent.
  void Finish(Trailers trailers);
  // Ends it at once, even within a message.
  void Abort(absl::StatusCode code, std::string message);

 private:
  friend class Connection;

  std::string_view unread() const {
    return std::string_view(input_).substr(taken_);
  }
  size_t unsent_bytes() const {
    return output_.size() - sent_ + lent_[0].size() + lent_[1].size();
  }
  void AddPrefix(size_t message_bytes);
  void StartSending();
  void OpenWindow(size_t kept_bytes);
  void DropBuffers();
  void EnforceLimit();
  bool Charge();
  void ChargeOrAbort();
  void Notify();

  // These are for the connection.
  bool ChargeForItself();
  void OnData(std::string_view bytes);
  void OnInputEnded();
  void MoveOutput(size_t bytes, std::string& to);
  void OnTick(Millis interval);
  void OnClosed();

  Connection* connection_;  // Null once it is closed.
  Loop& loop_;
  int32_t id_ = 0;
  Event* listener_ = nullptr;
  Headers headers_;
  size_t own_bytes_ = 0;  // Beside its buffers.
  size_t charged_bytes_ = 0;

  std::string input_;
  size_t taken_ = 0;
  size_t unacknowledged_ = 0;  // Of its flow-control window.
  size_t max_unread_ = SIZE_MAX;
  bool input_ended_ = false;
  bool input_is_due_ = false;
  std::optional<Millis> starved_for_;  // Set while a due message is incomplete.

  std::string output_;
  size_t sent_ = 0;
  std::array<std::string_view, 2> lent_;
  bool sent_headers_ = false;
  bool sent_trailers_ = false;
  bool awaits_drain_ = false;
  std::optional<Trailers> ending_;
};

}  // namespace firmlog::net

#endif  // FIRMLOG_NET_GRPC_STREAM_H_
