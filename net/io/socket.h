// A connected socket on a loop, with or without TLS.

#ifndef FIRMLOG_NET_IO_SOCKET_H_
#define FIRMLOG_NET_IO_SOCKET_H_

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "net/io/loop.h"
#include "net/io/tls.h"
#include "pmem/unique_fd.h"

namespace firmlog::net {

// The first byte of a TLS handshake, and the answer to a client that begins
// otherwise. In HTTP/2 that would invite the client to send its token.
inline constexpr char kHandshakeRecord = 0x16;
inline constexpr std::string_view kNeedsTls =
    "HTTP/1.1 400 Bad Request\r\nconnection: close\r\n\r\n"
    "This port needs TLS.\n";

// It never blocks. For its loop's thread, though a borrower may send.
class Socket {
 public:
  // `ready` fires while it can do what Want() named. `tls` may be null.
  Socket(Loop& loop, pmem::UniqueFd fd, std::unique_ptr<TlsSession> tls,
         Event& ready);

  const TlsSession* tls() const { return tls_.get(); }  // Or null.
  bool in_handshake() const { return tls_ != nullptr && !tls_->established(); }

  void Want(bool input, bool output) { watch_.Want(input, output); }
  bool readable() const { return watch_.readable(); }

  // A client's first step.
  void Greet();
  // Reads once. The bytes, perhaps none, last until the thread's next call.
  std::string_view Receive();
  // Keeps what does not fit, for Flush().
  void Send(std::string_view bytes);
  // Returns whether nothing is kept any more.
  bool Flush();
  size_t kept_bytes() const { return kept_.capacity(); }  // In memory.
  // The other end sees the end of the stream. Call it after a whole Flush().
  void EndOutput();

  // Whether the other end has closed it, or it is broken.
  bool ended() const { return ended_; }
  // Why it carries nothing more. A failure of TLS is kUnauthenticated.
  const absl::Status& status() const { return status_; }

 private:
  std::string_view Decrypt(std::string_view bytes);
  void Write(std::string_view bytes);
  size_t WriteSome(std::string_view bytes);
  void End(const absl::Status& cause);

  const pmem::UniqueFd fd_;
  Watch watch_;
  const std::unique_ptr<TlsSession> tls_;
  std::string kept_;
  bool begun_ = false;
  bool ended_ = false;
  bool may_be_half_open_ = false;  // The other end may still take answers.
  absl::Status status_;
};

}  // namespace firmlog::net

#endif  // FIRMLOG_NET_IO_SOCKET_H_
