// The one place that decides what a caller may do, on any transport.

#ifndef FIRMLOG_SERVER_SECURITY_GUARD_H_
#define FIRMLOG_SERVER_SECURITY_GUARD_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "server/security/rules.h"

namespace firmlog::security {

// The rules in force. Until it is given some, everybody may do everything.
// Thread-safe.
class Guard {
 public:
  struct Denials {
    uint64_t count = 0;
    std::string last;
  };

  // Callers that exist already follow the new rules from their next check.
  void SetRules(Rules rules);
  bool restricts() const { return version_.load() != 0; }
  // Whether the rules name it.
  bool Knows(const std::string& identity);

  // Those since the last call. The log is written from these, so that no
  // client can flood it or make the sequencer wait for it.
  Denials TakeDenials();

 private:
  friend class Caller;

  std::atomic<uint64_t> version_ = 0;
  std::mutex mutex_;
  std::shared_ptr<const Rules> rules_;  // Guarded by `mutex_`.
  Denials denials_;                     // Guarded by `mutex_`.
};

// What a transport has established about its peer.
struct Credentials {
  // Its certificate's and its user's identities.
  std::vector<std::string> identities;
  // TokenIdentity() of the token that it sent, if any.
  std::string token;
};

// Has the rights of all its identities, unless its token is unknown. A check
// that passes takes no lock, except once after the rules change. Failures are
// kPermissionDenied. One thread at a time.
class Caller {
 public:
  // `guard` must outlive it.
  Caller(Guard& guard, Credentials credentials)
      : guard_(&guard), credentials_(std::move(credentials)) {}

  // Whether it has any of `rights` to that log.
  bool May(Rights rights, std::string_view log) {
    if (guard_->version_.load() != version_) Refresh();
    if (version_ == 0) return true;
    for (const Grant& grant : grants_) {
      if ((grant.rights & rights) != 0 && grant.Covers(log)) return true;
    }
    return false;
  }

  absl::Status Check(Rights rights, std::string_view log) {
    return May(rights, log) ? absl::OkStatus() : DenyLog(rights, log);
  }
  // Passes if it was granted `rights` to "*".
  absl::Status CheckEveryLog(Rights rights);
  // Whether it has any of `rights` to any log.
  bool MayAnywhere(Rights rights);
  bool IsKnown() { return MayAnywhere(kAnyRight); }
  absl::Status CheckKnown();
  // The digests by which it may own that log's cursors, with the best for a new
  // one first. Empty if it may not read the log, or there are no rules.
  std::vector<uint64_t> OwnerDigests(std::string_view log);
  // Fails, as "CALLER may not `action`".
  absl::Status Deny(std::string_view action);

 private:
  void Refresh();
  absl::Status DenyLog(Rights rights, std::string_view log);
  std::string Describe() const;

  Guard* guard_;
  Credentials credentials_;
  uint64_t version_ = 0;  // Of the rules that the rest came from.
  std::vector<Grant> grants_;
  int token_line_ = 0;  // 0 if it has no token that the rules know.
};

}  // namespace firmlog::security

#endif  // FIRMLOG_SERVER_SECURITY_GUARD_H_
