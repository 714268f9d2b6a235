// Either end of a gRPC connection, fed through a socket.

#include <sys/socket.h>

#include <list>
#include <optional>

#include "net/grpc/call.h"
#include "net/grpc/connection.h"
#include "pmem/check.h"
#include "tests/fuzz/target.h"

namespace firmlog::fuzz {
namespace {

using std::string_literals::operator""s;

constexpr size_t kLongestMessage = 1000;
constexpr size_t kFrameHeadBytes = 9;
enum FrameType : uint8_t {
  kData = 0,
  kHeaders = 1,
  kReset = 3,
  kSettings = 4,
  kPing = 6,
  kWindowUpdate = 8,
  kContinuation = 9
};
constexpr uint8_t kEndsStream = 1;
constexpr uint8_t kEndsHeaders = 4;

std::string Frame(FrameType type, uint8_t flags, uint8_t stream,
                  const std::string& payload) {
  std::string frame(kFrameHeadBytes, '\0');
  frame[2] = static_cast<char>(payload.size());
  frame[3] = static_cast<char>(type);
  frame[4] = static_cast<char>(flags);
  frame[8] = static_cast<char>(stream);
  return frame + payload;
}

std::string Field(const std::string& name, const std::string& value) {
  return "\0"s + static_cast<char>(name.size()) + name +
         static_cast<char>(value.size()) + value;
}

std::string Conversation(bool to_client,
                         const std::vector<std::string>& parts) {
  std::string input(1, to_client ? 1 : 0);
  for (const std::string& part : parts) AddPart(part, input);
  return input;
}

std::vector<std::string> Http2Seeds() {
  const std::string greeting = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
  const std::string call = Field(":method", "POST") + Field(":path", "/a/B") +
                           Field("content-type", "application/grpc");
  const std::string more = Field("grpc-timeout", "99H") +
                           Field("grpc-encoding", "deflate") +
                           Field("authorization", "Bearer t");
  const std::string message = "\0\0\0\0\2hi"s;
  const std::string deflated = "\1\0\0\0\12\170\234\313\310\4\0\1\73\0\322"s;
  const std::string narrow_window = "\0\4\0\0\0\3"s;
  return {
      Conversation(false, {greeting + Frame(kSettings, 0, 0, ""),
                           Frame(kHeaders, 0, 1, call) +
                               Frame(kContinuation, kEndsHeaders, 1, more),
                           Frame(kData, 0, 1, message + deflated.substr(0, 3)),
                           Frame(kPing, 0, 0, "12345678"),
                           Frame(kData, kEndsStream, 1, deflated.substr(3))}),
      Conversation(false, {greeting + Frame(kSettings, 0, 0, narrow_window),
                           Frame(kHeaders, kEndsHeaders, 1, call) +
                               Frame(kHeaders, kEndsHeaders, 3, call),
                           Frame(kData, 0, 1, message) +
                               Frame(kData, kEndsStream, 3, message),
                           Frame(kReset, 0, 1, "\0\0\0\10"s),
                           Frame(kWindowUpdate, 0, 3, "\0\0\1\0"s)}),
      Conversation(
          true,
          {Frame(kSettings, 0, 0, ""),
           Frame(kHeaders, kEndsHeaders, 1, Field(":status", "200")),
           Frame(kData, 0, 1, message),
           Frame(kHeaders, kEndsHeaders | kEndsStream, 1,
                 Field("grpc-status", "0") + Field("grpc-message", "a%20b"))})};
}

// Lends back short messages, and writes back the others. `whole` is set if a
// call's input was.
net::Routine Echo(bool* whole, net::Call& call) {
  net::Stream& stream = call.stream();
  stream.LimitInput(4 * kLongestMessage, /*is_due=*/false);
  for (;;) {
    while (!stream.HasInput(kLongestMessage)) co_await call.Progress();
    const auto taken = stream.Take(kLongestMessage);
    *whole |= absl::IsOutOfRange(taken.status());
    if (!taken.ok()) co_return taken.status();
    FIRMLOG_CHECK(taken->size() <= kLongestMessage);
    const std::string message(*taken);
    message.size() < 3 ? stream.Lend(message) : stream.Write(message);
    while (message.size() < 3 && !stream.Drained()) co_await call.Progress();
  }
}

void CheckFramesAreWhole(std::string_view sent) {
  if (sent.starts_with("HTTP/1.1 400")) return;
  if (sent.starts_with("PRI")) sent.remove_prefix(24);
  FIRMLOG_CHECK(sent.empty() || sent[3] == kSettings);
  while (!sent.empty()) {
    const size_t size =
        kFrameHeadBytes + (__builtin_bswap32(Take<uint32_t>(sent)) >> 8) - 4;
    FIRMLOG_CHECK(size <= sent.size());
    sent.remove_prefix(size);
  }
}

bool RunHttp2(std::string_view input) {
  static const std::unique_ptr<net::Loop> loop = net::Loop::Create().value();
  std::array<int, 2> ends{};
  FIRMLOG_CHECK(
      socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
  pmem::UniqueFd other(ends[1]);

  bool whole = false;
  bool closed = false;
  const net::Call::Service echo = std::bind_front(Echo, &whole);
  std::list<std::optional<net::Call>> calls;
  net::Connection::Options options{
      .patience = net::Millis(60'000),
      .max_streams = 8,
      .on_closed = [&closed](const absl::Status&) { closed = true; }};
  const bool is_client = Take<uint8_t>(input) % 2 == 1;
  if (!is_client) {
    options.on_stream = [&](std::shared_ptr<net::Stream> stream) {
      const auto place = calls.emplace(calls.end());
      place->emplace(*loop, std::move(stream), nullptr, 0, echo,
                     [&calls, place] { calls.erase(place); });
    };
  }
  net::Connection connection(*loop, pmem::UniqueFd(ends[0]), nullptr, options);
  std::shared_ptr<net::Stream> own;
  if (is_client) {
    own = connection.Open("host", "/a/B");
    own->Write("hi");
  }

  std::string sent;
  for (loop->Poll(); !input.empty();) {
    const std::string_view part = TakePart(input);
    send(other.get(), part.data(), part.size(), MSG_NOSIGNAL);
    std::array<char, 4096> buffer{};
    for (ssize_t size = 1; size > 0;) {
      loop->Poll();
      size = recv(other.get(), buffer.data(), buffer.size(), 0);
      sent.append(buffer.data(), std::max<ssize_t>(size, 0));
    }
  }
  CheckFramesAreWhole(sent);
  other = {};
  loop->Poll();
  FIRMLOG_CHECK(closed && calls.empty());
  if (!is_client) return whole;
  FIRMLOG_CHECK(own->closed());
  while (own->Take(kLongestMessage).ok()) whole = true;
  return whole;
}

}  // namespace

const Target kHttp2 = {"http2", Http2Seeds, RunHttp2};

}  // namespace firmlog::fuzz
