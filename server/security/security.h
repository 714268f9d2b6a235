// Loads the certificates and the access file, and follows their changes.

#ifndef FIRMLOG_SERVER_SECURITY_SECURITY_H_
#define FIRMLOG_SERVER_SECURITY_SECURITY_H_

#include <memory>
#include <mutex>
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

  // Loads every file again at once, changed or not, and tells how that went.
  void Reload();

  Guard& guard() { return guard_; }
  // Null without TLS.
  std::shared_ptr<const net::TlsContext> tls() const { return tls_.context(); }

 private:
  using Texts = std::vector<std::string>;

  // Files that take effect together.
  struct Watched {
    std::vector<std::string> paths;
    absl::Status (Security::*apply)(const Texts&);
    absl::StatusOr<Texts> seen = Texts();  // At the last look.
    // Of the last attempt to apply them.
    absl::StatusOr<Texts> tried = Texts();
    absl::Status outcome = absl::OkStatus();
  };

  Security(Options options, Notify inform, Notify warn);

  absl::Status Load();
  absl::Status ApplyTls(const Texts& texts);
  absl::Status ApplyRules(const Texts& texts);
  absl::Status Apply(Watched& files);
  void WarnOfKeeping(const absl::Status& problem) const;
  void Watch(const std::stop_token& stop);

  const Options options_;
  const Notify inform_;
  const Notify warn_;
  Guard guard_;
  TlsStore tls_;
  std::mutex mutex_;
  std::vector<Watched> watched_;  // Guarded by `mutex_`, once it has started.
  std::jthread thread_;
};

}  // namespace firmlog::security

#endif  // FIRMLOG_SERVER_SECURITY_SECURITY_H_
