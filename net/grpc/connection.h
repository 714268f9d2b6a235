// One HTTP/2 connection, at either end, on nghttp2.

#ifndef FIRMLOG_NET_GRPC_CONNECTION_H_
#define FIRMLOG_NET_GRPC_CONNECTION_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "net/grpc/stream.h"
#include "net/io/socket.h"

struct nghttp2_session;

namespace firmlog::net {

// For TLS and the first settings.
inline constexpr Millis kGreetingLimit{10'000};

// What streams may hold: on one connection, and on all that share a pool. The
// last part of that is kept for connections that hold little. Past a bound, a
// stream whose buffers grow is ended, and so is a connection that opens more
// than a few.
inline constexpr size_t kMaxConnectionBytes = size_t{512} << 20;
inline constexpr size_t kMaxPoolBytes = size_t{1} << 30;
inline constexpr size_t kReservedPoolBytes = size_t{256} << 20;
inline constexpr size_t kModestConnectionBytes = size_t{16} << 20;
inline constexpr size_t kFewStreams = 16;
// While a pool holds less, speed counts for more than memory: writes are large,
// and empty buffers are kept until a tick.
inline constexpr size_t kSpareBufferBytes = size_t{32} << 20;

// Counts those bytes, for any thread.
using Pool = std::shared_ptr<std::atomic<size_t>>;
inline Pool NewPool() { return std::make_shared<std::atomic<size_t>>(); }

// It reads once and writes once in a round. For its loop's thread.
class Connection {
 public:
  struct Options {
    // It pings after this much silence, and hangs up after as much again.
    Millis patience;
    uint32_t max_streams = 0;  // That the other end may have open.
    Pool pool = NewPool();
    // Only a server has this. It must leave the stream alone until a later
    // event, but for Finish().
    std::function<void(std::shared_ptr<Stream>)> on_stream;
    // These may be empty. The second is the last thing that happens, so it may
    // destroy the connection. Its cause is kUnauthenticated if TLS failed.
    std::function<void()> on_greeted;
    std::function<void(const absl::Status&)> on_closed;
  };

  // `tls` may be null.
  Connection(Loop& loop, pmem::UniqueFd fd, std::unique_ptr<TlsSession> tls,
             Options options);
  ~Connection();

  Loop& loop() const { return loop_; }
  const Socket& socket() const { return socket_; }
  bool is_client() const { return options_.on_stream == nullptr; }
  // The first reason to close that it has had.
  const absl::Status& cause() const { return cause_; }
  size_t stream_count() const { return streams_.size(); }

  // A client's one call. `authority` is the server's address.
  std::shared_ptr<Stream> Open(const std::string& authority,
                               const std::string& path);
  // A server's notice that it takes no more calls. The connection closes once
  // those that were on their way have ended.
  void GoAway();
  // Without a farewell.
  void Close(const absl::Status& cause);

 private:
  friend class Stream;
  struct Frames;

  enum class Phase : uint8_t {
    kGreeting,
    kOpen,
    // Closing at once would reset it, and might destroy what was last sent.
    kLingering,
    kClosed,
  };
  struct SessionFree {
    void operator()(nghttp2_session* session) const;
  };

  Millis tick_interval() const;
  void OnReady();
  void OnTick();
  void Receive();
  bool Send();
  bool SendFrames();
  void SendSoon();
  // `change` may wrap around. Returns whether it is within its bounds.
  bool Charge(size_t change);
  void Settle();
  void Leave(Phase next, const absl::Status& cause);

  // These are in frames.cc.
  void StartSession();
  void Parse(std::string_view bytes);
  void Ping();
  void Respond(Stream& stream);
  void Resume(Stream& stream);
  void SendTrailers(Stream& stream);
  void EndRequests(Stream& stream);
  void Acknowledge(Stream& stream, size_t bytes);
  void Admit(const std::shared_ptr<Stream>& stream);

  Loop& loop_;
  const Options options_;
  Event ready_ = Event::To<&Connection::OnReady>(this);
  Event tick_ = Event::To<&Connection::OnTick>(this);
  Event settle_ = Event::To<&Connection::Settle>(this);
  Socket socket_;
  Timer timer_{loop_, tick_};
  std::unique_ptr<nghttp2_session, SessionFree> session_;
  absl::flat_hash_map<int32_t, std::shared_ptr<Stream>> streams_;

  Phase phase_ = Phase::kGreeting;
  absl::Status cause_;
  bool may_send_ = false;
  bool has_sent_ = false;
  bool going_away_ = false;
  bool ended_requests_ = false;
  bool ended_output_ = false;
  Millis heard_at_;
  std::optional<Millis> pinged_at_;
  int frame_credit_ = 0;
  size_t held_bytes_ = 0;
  size_t held_by_socket_ = 0;  // Of those.
  // Where frames go, and how many bytes make a write, during SendFrames().
  std::string* frames_ = nullptr;
  size_t write_bytes_ = 0;
};

}  // namespace firmlog::net

#endif  // FIRMLOG_NET_GRPC_CONNECTION_H_
