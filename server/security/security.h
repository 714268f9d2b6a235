// Loads the certificates and the access file, and follows their changes.

#ifndef FIRMLOG_SERVER_SECURITY_SECURITY_H_
#define FIRMLOG_SERVER_SECURITY_SECURITY_H_

#include <memory>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "absl/status/statusor.h"
#include "server/security/guard.h"
#include "server/security/options.h"
#include "server/security/tls_store.h"

namespace firmlog::security {

// Runs one thread, if it has any file. Thread-safe.
class Security {
 public:
  // A file that cannot be used gives kInvalidArgument. That thread calls
  // `inform` and `warn` too.
  static absl::StatusOr<std::unique_ptr<Security>> Start(Options options,
                                                         Notify inform,
                                                         Notify warn);

  Guard& guard() { return guard_; }
  // Null without TLS.
  const TlsStore* tls() const {
    return options_.tls_cert.empty() ? nullptr : &tls_;
  }

 private:
  using Texts = std::vector<std::string>;

  // Files that take effect together.
  struct Watched {
    std::vector<std::string> paths;
    absl::Status (Security::*apply)(const Texts&);
    absl::StatusOr<Texts> seen = Texts();  // At the last look.
    absl::StatusOr<Texts> tried =
        Texts();  // At the last attempt to apply them.
  };

  Security(Options options, Notify inform, Notify warn);

  absl::Status Load();
  absl::Status ApplyTls(const Texts& texts);
  absl::Status ApplyRules(const Texts& texts);
  absl::Status Apply(Watched& files);
  void Watch(const std::stop_token& stop);

  const Options options_;
  const Notify inform_;
  const Notify warn_;
  Guard guard_;
  TlsStore tls_;
  std::vector<Watched> watched_;
  std::jthread thread_;
};

}  // namespace firmlog::security

#endif  // FIRMLOG_SERVER_SECURITY_SECURITY_H_
