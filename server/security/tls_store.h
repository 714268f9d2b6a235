// The certificates in force.

#ifndef FIRMLOG_SERVER_SECURITY_TLS_STORE_H_
#define FIRMLOG_SERVER_SECURITY_TLS_STORE_H_

#include <memory>
#include <mutex>
#include <string>

#include "absl/status/status.h"
#include "net/io/tls.h"

namespace firmlog::security {

struct PemFile {
  std::string path;
  std::string text;
};

// Fails unless it has a certificate that is valid now.
absl::Status CheckAuthorities(const PemFile& authorities);

// They change only to a set that has been checked. One thread at a time, but
// for context().
class TlsStore {
 public:
  // `authorities` has no path if clients need no certificate. The certificate
  // and some authority must be valid now. A failure changes nothing, and quotes
  // no file's text.
  absl::Status Set(const PemFile& chain, const PemFile& key,
                   const PemFile& authorities);

  // For a new connection. Null until Set() has succeeded.
  std::shared_ptr<const net::TlsContext> context() const;

  // When the certificate expires, as "2030-01-31 12:00:00Z".
  const std::string& expiry() const { return expiry_; }

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const net::TlsContext> context_;  // Guarded by `mutex_`.
  std::string expiry_;
};

}  // namespace firmlog::security

#endif  // FIRMLOG_SERVER_SECURITY_TLS_STORE_H_
