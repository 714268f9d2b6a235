// The certificates in force, where gRPC can read them.

#ifndef FIRMLOG_SERVER_SECURITY_TLS_STORE_H_
#define FIRMLOG_SERVER_SECURITY_TLS_STORE_H_

#include <cstdint>
#include <string>

#include "absl/status/status.h"
#include "pmem/unique_fd.h"

namespace firmlog::security {

struct PemFile {
  std::string path;
  std::string text;
};

// Fails unless it has a certificate that is valid now.
absl::Status CheckAuthorities(const PemFile& authorities);

// gRPC reloads certificates only by watching files, and fails every handshake
// while they are damaged or do not match. So it watches copies in memory, which
// change only to a set that has been checked. One thread at a time, but for the
// paths, which any may ask for once Set() has succeeded.
class TlsStore {
 public:
  // `authorities` has no path if clients need no certificate. The certificate
  // and some authority must be valid now. A failure changes nothing, and quotes
  // no file's text.
  absl::Status Set(const PemFile& chain, const PemFile& key,
                   const PemFile& authorities);

  // Has both the chain and the key.
  std::string identity_path() const;
  // Empty if clients need no certificate.
  std::string authorities_path() const;

  // When the certificate expires, as "2030-01-31 12:00:00Z".
  const std::string& expiry() const { return expiry_; }

 private:
  pmem::UniqueFd identity_;
  pmem::UniqueFd authorities_;
  int64_t version_ = 0;
  std::string expiry_;
};

}  // namespace firmlog::security

#endif  // FIRMLOG_SERVER_SECURITY_TLS_STORE_H_
