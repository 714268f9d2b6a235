// The access file: who has which rights to which logs. See docs/security.md.

#ifndef FIRMLOG_SERVER_SECURITY_RULES_H_
#define FIRMLOG_SERVER_SECURITY_RULES_H_

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"

namespace firmlog::security {

// Each is a bit. Hold is always granted with read, and admin with all.
enum Rights : uint8_t {
  kRead = 1,
  kAppend = 2,
  kAdmin = 4,
  kHold = 8,
  kAnyRight = 15
};

struct Grant {
  uint8_t rights = 0;
  std::string log;
  bool is_prefix = false;
  int line = 0;
  // DigestOf() its identity or, for a token that has a name, of that name.
  uint64_t owner = 0;
  // False for a token with no name, which a new token cannot succeed.
  bool is_named = true;

  bool Covers(std::string_view name) const {
    return is_prefix ? name.starts_with(log) : name == log;
  }
};

// By identity, in the form that these three give.
using Rules = absl::flat_hash_map<std::string, std::vector<Grant>>;

std::string CertificateIdentity(std::string_view name);
std::string UserIdentity(uid_t user);
// Holds only the token's hash.
std::string TokenIdentity(std::string_view token);

// The start of its SHA-256. Cursors keep these, so they must never change.
uint64_t DigestOf(std::string_view identity);

// An error names its line but never quotes it: it may hold a pasted secret.
// `doubts` gets a few lines that may not say what was meant, in the same form.
absl::StatusOr<Rules> ParseRules(const std::string& text,
                                 std::vector<std::string>* doubts = nullptr);

}  // namespace firmlog::security

#endif  // FIRMLOG_SERVER_SECURITY_RULES_H_
