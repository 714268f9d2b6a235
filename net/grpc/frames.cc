// Connection: what it tells nghttp2, and what nghttp2 tells it.

#include <nghttp2/nghttp2.h>

#include <algorithm>
#include <array>
#include <new>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "net/grpc/connection.h"

namespace firmlog::net {
namespace {

constexpr uint32_t kStreamWindowBytes = 4 << 20;
// It is given back at once, so that no stream can hold up another.
constexpr int32_t kConnectionWindowBytes = 64 << 20;
constexpr size_t kFrameHeaderBytes = 9;

// A client may cancel every call that it has open. Past these it gets GOAWAY.
constexpr uint64_t kResetBurst = 30'000;
constexpr uint64_t kResetsPerSecond = 1000;
// A frame that does work pays for a few that do not.
constexpr int kCreditForWork = 5;
constexpr int kMaxFrameCredit = 100'000;

constexpr std::array<uint8_t, 8> kFarewellPing = {'f', 'a', 'r', 'e',
                                                  'w', 'e', 'l', 'l'};
constexpr std::string_view kNotHttp2 =
    "HTTP/1.1 400 Bad Request\r\nconnection: close\r\n\r\n"
    "This port serves gRPC, which needs HTTP/2.\n";

std::string_view TextOf(const uint8_t* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// It borrows from `fields`.
std::vector<nghttp2_nv> ListOf(const Fields& fields) {
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<uint8_t*>(const_cast<char*>(text.data()));
  };
  std::vector<nghttp2_nv> list;
  list.reserve(fields.size());
  for (const auto& [name, value] : fields) {
    list.push_back({bytes(name), bytes(value), name.size(), value.size(),
                    NGHTTP2_NV_FLAG_NONE});
  }
  return list;
}

Fields ResponseFields(const Headers& request) {
  return {{":status", !request.is_post   ? "405"
                      : !request.is_grpc ? "415"
                                         : "200"},
          {"content-type", "application/grpc"},
          {"grpc-accept-encoding", "identity,deflate,gzip"}};
}

}  // namespace

// nghttp2's callbacks. They only take notes and queue frames: whoever listens
// to a stream runs later.
struct Connection::Frames {
  using Frame = const nghttp2_frame*;
  using Session = nghttp2_session*;

  static Connection& Of(void* data) { return *static_cast<Connection*>(data); }

  static Stream* Find(void* data, int32_t id) {
    const auto found = Of(data).streams_.find(id);
    return found == Of(data).streams_.end() ? nullptr : found->second.get();
  }

  static void Reward(void* data) {
    int& credit = Of(data).frame_credit_;
    credit = std::min(credit + kCreditForWork, kMaxFrameCredit);
  }

  static int OnBeginFrame(Session /*session*/, const nghttp2_frame_hd* /*head*/,
                          void* data) {
    const bool goes_on =
        Of(data).phase_ < Phase::kLingering && --Of(data).frame_credit_ >= 0;
    return goes_on ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE;
  }

  static int OnBeginHeaders(Session /*session*/, Frame frame, void* data) {
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
    auto stream = std::make_shared<Stream>(Of(data));
    stream->id_ = frame->hd.stream_id;
    Of(data).streams_[frame->hd.stream_id] = std::move(stream);
    return 0;
  }

  static int OnHeader(Session /*session*/, Frame frame, const uint8_t* name,
                      size_t name_size, const uint8_t* value, size_t value_size,
                      uint8_t /*flags*/, void* data) {
    Stream* const stream = Find(data, frame->hd.stream_id);
    // gRPC's requests have no trailers.
    if (stream == nullptr ||
        (!Of(data).is_client() && frame->headers.cat != NGHTTP2_HCAT_REQUEST)) {
      return 0;
    }
    stream->headers_.Add(TextOf(name, name_size), TextOf(value, value_size));
    return 0;
  }

  static int OnData(Session session, uint8_t /*flags*/, int32_t id,
                    const uint8_t* bytes, size_t size, void* data) {
    nghttp2_session_consume_connection(session, size);
    if (Stream* const stream = Find(data, id)) {
      Reward(data);
      stream->OnData(TextOf(bytes, size));
    }
    return 0;
  }

  static int OnFrame(Session session, Frame frame, void* data) {
    Connection& connection = Of(data);
    const bool acknowledges = (frame->hd.flags & NGHTTP2_FLAG_ACK) != 0;
    switch (frame->hd.type) {
      case NGHTTP2_SETTINGS:
        if (connection.phase_ == Phase::kGreeting) {
          connection.phase_ = Phase::kOpen;
          connection.timer_.Start(connection.tick_interval());
          if (connection.options_.on_greeted) connection.options_.on_greeted();
        }
        break;
      case NGHTTP2_PING:
        // No call is on its way any more.
        if (acknowledges && connection.going_away_ &&
            std::ranges::equal(frame->ping.opaque_data, kFarewellPing)) {
          nghttp2_submit_goaway(
              session, NGHTTP2_FLAG_NONE,
              nghttp2_session_get_last_proc_stream_id(session),
              NGHTTP2_NO_ERROR, nullptr, 0);
        }
        break;
      case NGHTTP2_GOAWAY:
        NoteGoAway(connection, frame, "it hung up: ");
        break;
      case NGHTTP2_HEADERS:
      case NGHTTP2_DATA:
        OnStreamFrame(connection, frame);
        break;
      default:
        break;
    }
    return 0;
  }

  static void OnStreamFrame(Connection& connection, Frame frame) {
    const auto found = connection.streams_.find(frame->hd.stream_id);
    if (found == connection.streams_.end()) return;
    if ((frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0) {
      found->second->OnInputEnded();
    }
    if (frame->hd.type == NGHTTP2_HEADERS &&
        frame->headers.cat == NGHTTP2_HCAT_REQUEST) {
      Reward(&connection);
      connection.Admit(std::shared_ptr(found->second));  // It may close all.
    }
  }

  static void NoteGoAway(Connection& connection, Frame frame,
                         const char* preamble) {
    if (frame->goaway.error_code == NGHTTP2_NO_ERROR) return;
    connection.cause_.Update(absl::UnavailableError(absl::StrCat(
        preamble, nghttp2_http2_strerror(frame->goaway.error_code))));
  }

  static int OnSent(Session session, Frame frame, void* data) {
    if (frame->hd.type == NGHTTP2_GOAWAY) {
      NoteGoAway(Of(data), frame, "it does not keep to HTTP/2: ");
    } else if (frame->hd.type == NGHTTP2_HEADERS &&
               (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0 &&
               nghttp2_session_get_stream_remote_close(
                   session, frame->hd.stream_id) == 0) {
      // Queued any sooner, it would displace the trailers.
      nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id,
                                NGHTTP2_NO_ERROR);
    }
    return 0;
  }

  static int OnStreamClosed(Session /*session*/, int32_t id, uint32_t /*error*/,
                            void* data) {
    if (const auto held = Of(data).streams_.extract(id)) {
      held.mapped()->OnClosed();
    }
    return 0;
  }

  static ssize_t OfferData(Session /*session*/, int32_t id, uint8_t* /*to*/,
                           size_t room, uint32_t* flags,
                           nghttp2_data_source* /*source*/, void* data) {
    const Stream* const stream = Find(data, id);
    const size_t unsent = stream == nullptr ? 0 : stream->unsent_bytes();
    const bool ends = Of(data).ended_requests_ && unsent <= room;
    if (unsent == 0 && !ends) return NGHTTP2_ERR_DEFERRED;
    *flags = NGHTTP2_DATA_FLAG_NO_COPY | (ends ? NGHTTP2_DATA_FLAG_EOF : 0);
    return static_cast<ssize_t>(std::min(unsent, room));
  }

  static int WriteData(Session /*session*/, nghttp2_frame* frame,
                       const uint8_t* head, size_t size,
                       nghttp2_data_source* /*source*/, void* data) {
    std::string& frames = *Of(data).frames_;
    frames += TextOf(head, kFrameHeaderBytes);
    Reward(data);
    Find(data, frame->hd.stream_id)->MoveOutput(size, frames);
    return frames.size() < Of(data).write_bytes_ ? 0 : NGHTTP2_ERR_PAUSE;
  }

  static ssize_t Write(Session /*session*/, const uint8_t* bytes, size_t size,
                       int /*flags*/, void* data) {
    std::string& frames = *Of(data).frames_;
    if (frames.size() >= Of(data).write_bytes_) return NGHTTP2_ERR_WOULDBLOCK;
    frames += TextOf(bytes, size);
    return static_cast<ssize_t>(size);
  }

  static const nghttp2_session_callbacks* Callbacks() {
    nghttp2_session_callbacks* all = nullptr;
    if (nghttp2_session_callbacks_new(&all) != 0) throw std::bad_alloc();
    nghttp2_session_callbacks_set_on_begin_frame_callback(all, OnBeginFrame);
    nghttp2_session_callbacks_set_on_begin_headers_callback(all,
                                                            OnBeginHeaders);
    nghttp2_session_callbacks_set_on_header_callback(all, OnHeader);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(all, OnData);
    nghttp2_session_callbacks_set_on_frame_recv_callback(all, OnFrame);
    nghttp2_session_callbacks_set_on_frame_send_callback(all, OnSent);
    nghttp2_session_callbacks_set_on_stream_close_callback(all, OnStreamClosed);
    nghttp2_session_callbacks_set_send_data_callback(all, WriteData);
    nghttp2_session_callbacks_set_send_callback(all, Write);
    return all;
  }

  static const nghttp2_option* Choices() {
    nghttp2_option* all = nullptr;
    if (nghttp2_option_new(&all) != 0) throw std::bad_alloc();
    nghttp2_option_set_no_auto_window_update(all, 1);
    nghttp2_option_set_no_closed_streams(all, 1);
    // Some clients of a Unix socket send its path as the authority.
    nghttp2_option_set_no_http_messaging(all, 1);
    nghttp2_option_set_stream_reset_rate_limit(all, kResetBurst,
                                               kResetsPerSecond);
    return all;
  }

  static constexpr nghttp2_data_provider kMessages = {{}, OfferData};
};

void Connection::SessionFree::operator()(nghttp2_session* session) const {
  nghttp2_session_del(session);
}

void Connection::StartSession() {
  static const nghttp2_session_callbacks* const callbacks = Frames::Callbacks();
  static const nghttp2_option* const choices = Frames::Choices();
  nghttp2_session* session = nullptr;
  if ((is_client() ? nghttp2_session_client_new2 : nghttp2_session_server_new2)(
          &session, callbacks, this, choices) != 0) {
    throw std::bad_alloc();
  }
  session_.reset(session);
  const auto settings = std::to_array<nghttp2_settings_entry>(
      {{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, options_.max_streams},
       {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, kStreamWindowBytes},
       {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, kMaxHeaderBytes},
       {NGHTTP2_SETTINGS_ENABLE_PUSH, 0}});
  nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings.data(),
                          settings.size() - (is_client() ? 0 : 1));
  nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0,
                                        kConnectionWindowBytes);
}

void Connection::Parse(std::string_view bytes) {
  if (phase_ == Phase::kGreeting && bytes == kNeedsTls) {
    return Close(absl::UnavailableError("it needs TLS"));
  }
  const ssize_t result = nghttp2_session_mem_recv(
      session_.get(), reinterpret_cast<const uint8_t*>(bytes.data()),
      bytes.size());
  if (result >= 0) return;
  absl::Status cause = absl::UnavailableError(
      frame_credit_ < 0 ? "it sent too many frames that do no work"
                        : nghttp2_strerror(static_cast<int>(result)));
  if (result == NGHTTP2_ERR_BAD_CLIENT_MAGIC) {
    // TLS libraries, too, name the cause best if they get text.
    if (!has_sent_) socket_.Send(kNotHttp2);
    cause = bytes[0] == kHandshakeRecord && socket_.tls() == nullptr
                ? absl::UnauthenticatedError("this port has no TLS")
                : absl::InvalidArgumentError("it does not speak HTTP/2");
  } else {
    // After such an error nghttp2 may not be used, even to say why.
    constexpr std::array<char, 17> kGoAway = {
        0, 0, 8, NGHTTP2_GOAWAY,           0, 0, 0, 0, 0, 0x7F, -1, -1, -1,
        0, 0, 0, NGHTTP2_ENHANCE_YOUR_CALM};
    if (has_sent_) socket_.Send({kGoAway.data(), kGoAway.size()});
  }
  Leave(Phase::kLingering, cause);
}

void Connection::Admit(const std::shared_ptr<Stream>& stream) {
  const Headers& headers = stream->headers();
  if (streams_.size() > kFewStreams && !stream->ChargeForItself()) {
    Close(absl::ResourceExhaustedError("its calls hold too much memory"));
  } else if (headers.bytes > kMaxHeaderBytes) {
    stream->headers_.is_post = stream->headers_.is_grpc = true;
    stream->Finish({absl::StatusCode::kResourceExhausted,
                    absl::StrCat("the call's headers are over the limit of ",
                                 kMaxHeaderBytes, " bytes")});
  } else if (!headers.is_post || !headers.is_grpc) {
    stream->Finish({absl::StatusCode::kInternal,
                    "this port serves gRPC: POST application/grpc"});
  } else {
    options_.on_stream(stream);
  }
}

std::shared_ptr<Stream> Connection::Open(const std::string& authority,
                                         const std::string& path) {
  const Fields fields = {
      {":method", "POST"},
      {":scheme", socket_.tls() == nullptr ? "http" : "https"},
      {":path", path},
      {":authority", authority},
      {"content-type", "application/grpc"},
      {"te", "trailers"}};
  auto stream = std::make_shared<Stream>(*this);
  stream->sent_headers_ = true;
  stream->id_ =
      nghttp2_submit_request(session_.get(), nullptr, ListOf(fields).data(),
                             fields.size(), &Frames::kMessages, nullptr);
  streams_[stream->id_] = stream;
  SendSoon();
  return stream;
}

void Connection::Respond(Stream& stream) {
  const Fields fields = ResponseFields(stream.headers());
  nghttp2_submit_response(session_.get(), stream.id_, ListOf(fields).data(),
                          fields.size(), &Frames::kMessages);
}

void Connection::Resume(Stream& stream) {
  nghttp2_session_resume_data(session_.get(), stream.id_);
  SendSoon();
}

void Connection::EndRequests(Stream& stream) {
  ended_requests_ = true;
  Resume(stream);
}

void Connection::SendTrailers(Stream& stream) {
  if (std::exchange(stream.sent_trailers_, true)) return;
  if (is_client()) {
    nghttp2_submit_rst_stream(session_.get(), NGHTTP2_FLAG_NONE, stream.id_,
                              NGHTTP2_CANCEL);
  } else {
    const bool alone = !std::exchange(stream.sent_headers_, true);
    Fields fields = alone ? ResponseFields(stream.headers()) : Fields();
    stream.ending_->AddTo(fields);
    nghttp2_submit_trailer(session_.get(), stream.id_, ListOf(fields).data(),
                           fields.size());
  }
  // During a send, nghttp2 finds the frame by itself.
  if (frames_ == nullptr) SendSoon();
}

void Connection::Acknowledge(Stream& stream, size_t bytes) {
  nghttp2_session_consume_stream(session_.get(), stream.id_, bytes);
  if (nghttp2_session_get_outbound_queue_size(session_.get()) != 0) SendSoon();
}

void Connection::Ping() {
  nghttp2_submit_ping(session_.get(), NGHTTP2_FLAG_NONE, nullptr);
}

void Connection::GoAway() {
  if (phase_ == Phase::kGreeting) Close(absl::CancelledError());
  if (phase_ != Phase::kOpen || std::exchange(going_away_, true)) return;
  nghttp2_submit_shutdown_notice(session_.get());
  // By itself first, as nghttp2 lets a ping overtake it.
  Send();
  nghttp2_submit_ping(session_.get(), NGHTTP2_FLAG_NONE, kFarewellPing.data());
  SendSoon();
}

}  // namespace firmlog::net
