// The floor: the least that a gRPC server can do for durable appends. One
// thread reads every ready socket, makes one synchronous direct write, and
// answers. It parses, checks and remembers nothing, and takes each message of
// an append session for one batch. Any failure ends the process.
//
//   peers_floor PORT FILE   Serves 127.0.0.1:PORT until it is killed.

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <nghttp2/nghttp2.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "firmlog/v1/firmlog.pb.h"
#include "pmem/bytes.h"
#include "pmem/check.h"
#include "pmem/medium.h"
#include "pmem/unique_fd.h"

namespace firmlog::bench {
namespace {

// A flag, and a big-endian size.
constexpr size_t kPrefixBytes = 5;
constexpr int32_t kWindowBytes = 16 << 20;

std::string WithPrefix(const google::protobuf::MessageLite& message) {
  const std::string body = message.SerializeAsString();
  FIRMLOG_CHECK(body.size() < 128);
  return std::string(kPrefixBytes - 1, '\0') + static_cast<char>(body.size()) +
         body;
}

// Enough for a client to connect, find its log and append.
std::string AnswerTo(std::string_view path) {
  if (path.ends_with("/AppendSession")) {
    v1::AppendSessionResponse response;
    v1::AppendResponse& stored = *response.add_results()->mutable_stored();
    stored.set_first_lsn(1'000'000);
    stored.set_last_lsn(1'000'000);
    stored.set_time_unix_nanos(INT64_MAX);
    stored.set_log_id(1);
    return WithPrefix(response);
  }
  v1::DescribeLogResponse response;
  if (path.ends_with("/DescribeLog")) response.mutable_log()->set_id(1);
  return WithPrefix(response);
}

nghttp2_nv Field(std::string_view name, std::string_view value) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
  };
  return {bytes(name), bytes(value), name.size(), value.size(), 0};
}

// A pre-written file that is used in a circle.
class FloorJournal {
 public:
  explicit FloorJournal(const char* path)
      : file_(open(path, O_WRONLY | O_CREAT | O_CLOEXEC | O_DIRECT | O_DSYNC,
                   0600)) {
    FIRMLOG_CHECK(file_.valid());
    std::memset(wave_.data(), 'x', kWaveBytes);
    while (tail_ < kFileBytes) {
      used_ = kWaveBytes;
      Commit();
    }
  }

  void Add(std::string_view message) {
    FIRMLOG_CHECK(used_ + message.size() <= kWaveBytes);
    std::memcpy(wave_.data() + used_, message.data(), message.size());
    used_ += message.size();
  }

  void Commit() {
    if (used_ == 0) return;
    const size_t blocks = (std::exchange(used_, 0) - 1) / pmem::kBlockBytes + 1;
    const auto size = static_cast<ssize_t>(blocks * pmem::kBlockBytes);
    if (tail_ + size > kFileBytes) tail_ = 0;
    FIRMLOG_CHECK(pwrite(file_.get(), wave_.data(), size, tail_) == size);
    tail_ += size;
  }

 private:
  static constexpr size_t kWaveBytes = 4 << 20;
  static constexpr off_t kFileBytes = 64 << 20;

  pmem::UniqueFd file_;
  pmem::BlockBuffer wave_{kWaveBytes};
  size_t used_ = 0;
  off_t tail_ = 0;
};

class FloorConnection {
 public:
  FloorConnection(pmem::UniqueFd socket, FloorJournal& journal)
      : socket_(std::move(socket)), journal_(journal) {
    nghttp2_session_callbacks* hooks = nullptr;
    FIRMLOG_CHECK(nghttp2_session_callbacks_new(&hooks) == 0);
    nghttp2_session_callbacks_set_on_header_callback(hooks, OnHeader);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(hooks, OnData);
    nghttp2_session* session = nullptr;
    FIRMLOG_CHECK(nghttp2_session_server_new(&session, hooks, this) == 0);
    nghttp2_session_callbacks_del(hooks);
    session_.reset(session);
    const nghttp2_settings_entry window = {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE,
                                           kWindowBytes};
    nghttp2_submit_settings(session, 0, &window, 1);
    nghttp2_session_set_local_window_size(session, 0, 0, kWindowBytes);
  }

  // Adds what has arrived to the journal. Returns false at the end.
  bool Receive() {
    static std::array<uint8_t, 64 << 10> buffer;
    const ssize_t size = read(socket_.get(), buffer.data(), buffer.size());
    return size > 0 && nghttp2_session_mem_recv(session_.get(), buffer.data(),
                                                size) == size;
  }

  // Sends every answer. A failure shows in the next Receive().
  void Send() {
    static std::string frames;
    frames.clear();
    const uint8_t* frame = nullptr;
    for (ssize_t size = 0;
         (size = nghttp2_session_mem_send(session_.get(), &frame)) > 0;) {
      frames.append(reinterpret_cast<const char*>(frame), size);
    }
    if (frames.empty()) return;
    send(socket_.get(), frames.data(), frames.size(), MSG_NOSIGNAL);
  }

 private:
  struct Call {
    bool unary = false;
    std::string answer;  // To each message.
    std::string received;
    std::string unsent;
  };

  static int OnHeader(nghttp2_session* session, const nghttp2_frame* frame,
                      const uint8_t* name, size_t name_size,
                      const uint8_t* value, size_t value_size,
                      uint8_t /*flags*/, void* self) {
    if (Text(name, name_size) != ":path") return 0;
    const std::string_view path = Text(value, value_size);
    Call& call =
        static_cast<FloorConnection*>(self)->calls_[frame->hd.stream_id];
    call.unary = !path.ends_with("Session");
    call.answer = AnswerTo(path);
    const std::array fields = {Field(":status", "200"),
                               Field("content-type", "application/grpc")};
    const nghttp2_data_provider body = {{.ptr = &call}, TakeUnsent};
    return nghttp2_submit_response(session, frame->hd.stream_id, fields.data(),
                                   fields.size(), &body);
  }

  static int OnData(nghttp2_session* session, uint8_t /*flags*/, int32_t stream,
                    const uint8_t* data, size_t size, void* self) {
    FloorConnection& connection = *static_cast<FloorConnection*>(self);
    Call& call = connection.calls_[stream];
    std::string_view rest = call.received.append(Text(data, size));
    while (rest.size() >= kPrefixBytes) {
      uint32_t body_size = 0;
      std::memcpy(&body_size, rest.data() + 1, sizeof(body_size));
      const size_t end = kPrefixBytes + ntohl(body_size);
      if (rest.size() < end) break;
      if (!call.unary) connection.journal_.Add(rest.substr(0, end));
      call.unsent += call.answer;
      rest.remove_prefix(end);
    }
    call.received.erase(0, call.received.size() - rest.size());
    nghttp2_session_resume_data(session, stream);
    return 0;
  }

  static ssize_t TakeUnsent(nghttp2_session* session, int32_t stream,
                            uint8_t* to, size_t room, uint32_t* flags,
                            nghttp2_data_source* source, void* /*self*/) {
    Call& call = *static_cast<Call*>(source->ptr);
    if (call.unsent.empty()) return NGHTTP2_ERR_DEFERRED;
    const size_t size = call.unsent.copy(reinterpret_cast<char*>(to), room);
    call.unsent.erase(0, size);
    if (call.unary && call.unsent.empty()) {
      *flags = NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
      const nghttp2_nv status = Field("grpc-status", "0");
      nghttp2_submit_trailer(session, stream, &status, 1);
    }
    return static_cast<ssize_t>(size);
  }

  static std::string_view Text(const uint8_t* data, size_t size) {
    return {reinterpret_cast<const char*>(data), size};
  }

  pmem::UniqueFd socket_;
  FloorJournal& journal_;
  // By stream. They last as long as the connection.
  std::map<int32_t, Call> calls_;
  std::unique_ptr<nghttp2_session, void (*)(nghttp2_session*)> session_{
      nullptr, nghttp2_session_del};
};

// Accepted sockets inherit TCP_NODELAY.
pmem::UniqueFd ListenOnLoopback(uint16_t port) {
  pmem::UniqueFd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address = {
      AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  const int on = 1;
  FIRMLOG_CHECK(setsockopt(listener.get(), IPPROTO_TCP, TCP_NODELAY, &on,
                           sizeof(on)) == 0 &&
                bind(listener.get(),
                     reinterpret_cast<const sockaddr*>(&address),
                     sizeof(address)) == 0 &&
                listen(listener.get(), SOMAXCONN) == 0);
  return listener;
}

[[noreturn]] void ServeFloor(uint16_t port, const char* path) {
  FloorJournal journal(path);
  const pmem::UniqueFd listener = ListenOnLoopback(port);
  const pmem::UniqueFd poller(epoll_create1(EPOLL_CLOEXEC));
  const auto watch = [&](int fd) {
    epoll_event event = {EPOLLIN, {.fd = fd}};
    FIRMLOG_CHECK(epoll_ctl(poller.get(), EPOLL_CTL_ADD, fd, &event) == 0);
  };
  watch(listener.get());
  // By descriptor.
  std::vector<std::unique_ptr<FloorConnection>> connections;
  std::vector<FloorConnection*> waiting;
  for (std::array<epoll_event, 1024> events{};; waiting.clear()) {
    const int count =
        epoll_wait(poller.get(), events.data(), events.size(), -1);
    for (const epoll_event& event :
         std::span(events).first(std::max(count, 0))) {
      if (const int fd = event.data.fd; fd == listener.get()) {
        const int accepted = accept4(fd, nullptr, nullptr, SOCK_CLOEXEC);
        watch(accepted);
        connections.resize(std::max<size_t>(connections.size(), accepted + 1));
        connections[accepted] = std::make_unique<FloorConnection>(
            pmem::UniqueFd(accepted), journal);
      } else if (connections[fd]->Receive()) {
        waiting.push_back(connections[fd].get());
      } else {
        connections[fd].reset();
      }
    }
    journal.Commit();
    for (FloorConnection* connection : waiting) connection->Send();
  }
}

}  // namespace
}  // namespace firmlog::bench

int main(int argc, char** argv) {
  if (argc == 3) firmlog::bench::ServeFloor(std::stoi(argv[1]), argv[2]);
  std::fputs("usage: peers_floor PORT FILE\n", stderr);
  return 2;
}
