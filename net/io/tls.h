// TLS on OpenSSL, from bytes to bytes.

#ifndef FIRMLOG_NET_IO_TLS_H_
#define FIRMLOG_NET_IO_TLS_H_

#include <openssl/types.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace firmlog::net {

struct SslFree {
  void operator()(BIO* bio) const;
  void operator()(EVP_PKEY* key) const;
  void operator()(SSL* session) const;
  void operator()(SSL_CTX* context) const;
  void operator()(X509* certificate) const;
};
template <typename Type>
using SslPtr = std::unique_ptr<Type, SslFree>;
using Certificates = std::vector<SslPtr<X509>>;

// These two read PEM text, and never quote it.
absl::StatusOr<Certificates> ParseCertificates(std::string_view text);
absl::StatusOr<SslPtr<EVP_PKEY>> ParseKey(std::string_view text);

// One end's certificate, and whom it trusts. It speaks TLS 1.2 and 1.3, and
// resumes no session, so that each connection's certificate is checked.
// Thread-safe.
class TlsContext {
 public:
  // Each is PEM text. With `authorities`, the other end must show a certificate
  // that one of them signed.
  static absl::StatusOr<std::shared_ptr<const TlsContext>> Create(
      std::string_view chain, std::string_view key,
      std::string_view authorities);

 private:
  friend class TlsSession;

  SslPtr<SSL_CTX> context_;
};

// One connection's. One thread at a time.
class TlsSession {
 public:
  // A client names the `host` that it expects. A server leaves it empty.
  TlsSession(const TlsContext& context, const std::string& host);
  TlsSession(const TlsSession&) = delete;
  TlsSession& operator=(const TlsSession&) = delete;

  bool established() const { return established_; }
  // The common name, DNS names and URIs of the other end's certificate.
  std::vector<std::string> PeerNames() const;
  // The host that the client asked for. Empty if it named none.
  std::string ServerName() const;

  // Takes all of `received`, and returns what it held, which lasts until the
  // thread's next call. Even a failure may add to `to_send`.
  absl::StatusOr<std::string_view> Decrypt(std::string_view received,
                                           std::string& to_send);
  absl::Status Encrypt(std::string_view plain, std::string& to_send);
  void Close(std::string& to_send);

 private:
  BIO* NewPipe();
  absl::Status Failure() const;

  SslPtr<SSL> ssl_;
  bool established_ = false;
  // During a call:
  std::string_view received_;
  std::string* to_send_ = nullptr;
};

}  // namespace firmlog::net

#endif  // FIRMLOG_NET_IO_TLS_H_
