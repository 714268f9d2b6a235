#include "server/security/rules.h"

#include <openssl/sha.h>
#include <pwd.h>

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::security {
namespace {

using absl::InvalidArgumentError;

constexpr absl::string_view kTokenPrefix = "token-sha256:";

using Hash = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

Hash HashOf(std::string_view text) {
  Hash hash{};
  FIRMLOG_CHECK(SHA256(reinterpret_cast<const unsigned char*>(text.data()),
                       text.size(), hash.data()) != nullptr);
  return hash;
}

// From the right, since a certificate's name may have spaces.
absl::string_view TakeLastWord(absl::string_view& line) {
  const size_t start = line.find_last_of(" \t") + 1;  // 0 if there is none.
  const absl::string_view word = line.substr(start);
  line = absl::StripAsciiWhitespace(line.substr(0, start));
  return word;
}

absl::StatusOr<std::string> ParseUser(const std::string& name) {
  if (uid_t user = 0; absl::SimpleAtoi(name, &user)) return UserIdentity(user);
  passwd entry{};
  passwd* found = nullptr;
  std::vector<char> strings(size_t{64} << 10);
  getpwnam_r(name.c_str(), &entry, strings.data(), strings.size(), &found);
  if (found == nullptr) return InvalidArgumentError("there is no such user");
  return UserIdentity(found->pw_uid);
}

absl::StatusOr<std::string> ParseTokenHash(absl::string_view hash) {
  if (hash.size() != size_t{2} * SHA256_DIGEST_LENGTH ||
      !std::ranges::all_of(hash, absl::ascii_isxdigit)) {
    return InvalidArgumentError(
        "token-sha256: takes the token's SHA-256, as 64 hex digits");
  }
  std::string identity = "token-sha256:" + absl::AsciiStrToLower(hash);
  // What hashing an unset shell variable gives.
  if (identity == TokenIdentity("")) {
    return InvalidArgumentError("that is the hash of an empty token");
  }
  return identity;
}

// Takes any ":NAME" off "token-sha256:HASH:NAME".
absl::StatusOr<std::string> TakeTokenName(absl::string_view& who) {
  const size_t colon = who.find(':', kTokenPrefix.size());
  if (colon == absl::string_view::npos) return "";
  std::string name(who.substr(colon + 1));
  who = who.substr(0, colon);
  if (CheckCursorName(name).ok()) return name;
  return InvalidArgumentError(
      "a token's name must be one that a cursor could have");
}

absl::StatusOr<std::string> ParseIdentity(absl::string_view who) {
  if (absl::ConsumePrefix(&who, "user:")) return ParseUser(std::string(who));
  if (absl::ConsumePrefix(&who, kTokenPrefix)) return ParseTokenHash(who);
  if (absl::ConsumePrefix(&who, "cert:") && !who.empty()) {
    return CertificateIdentity(std::string(who));
  }
  return InvalidArgumentError(
      "WHO must be cert:NAME, token-sha256:HASH or user:NAME");
}

absl::StatusOr<uint8_t> ParseRights(absl::string_view list) {
  uint8_t rights = 0;
  for (const absl::string_view word : absl::StrSplit(list, ',')) {
    if (word == "read") {
      rights |= kRead;
    } else if (word == "append") {
      rights |= kAppend;
    } else if (word == "hold") {
      rights |= kHold | kRead;
    } else if (word == "admin") {
      rights |= kAnyRight;
    } else {
      return InvalidArgumentError(
          "RIGHTS must be read, hold, append or admin, joined by commas "
          "without spaces");
    }
  }
  return rights;
}

absl::Status AddRule(absl::string_view line, int number, Rules& rules) {
  const absl::string_view logs = TakeLastWord(line);
  const absl::string_view words = TakeLastWord(line);
  if (line.empty()) return InvalidArgumentError("expected WHO RIGHTS LOGS");
  FIRMLOG_ASSIGN_OR_RETURN(const uint8_t rights, ParseRights(words));
  const bool is_token = absl::StartsWith(line, kTokenPrefix);
  FIRMLOG_ASSIGN_OR_RETURN(const std::string name,
                           is_token ? TakeTokenName(line) : std::string());
  FIRMLOG_ASSIGN_OR_RETURN(const std::string identity, ParseIdentity(line));
  const uint64_t owner = DigestOf(name.empty() ? identity : "token:" + name);
  for (absl::string_view pattern : absl::StrSplit(logs, ',')) {
    const bool is_prefix = absl::ConsumeSuffix(&pattern, "*");
    const std::string log(pattern);
    if (!(is_prefix && log.empty()) && !CheckLogName(log).ok()) {
      return InvalidArgumentError(
          "LOGS must be a log's name, PREFIX* or *, joined by commas without "
          "spaces");
    }
    rules[identity].push_back(
        {rights, log, is_prefix, number, owner, !is_token || !name.empty()});
  }
  return absl::OkStatus();
}

}  // namespace

std::string CertificateIdentity(std::string_view name) {
  return "cert:" + std::string(name);
}

std::string UserIdentity(uid_t user) { return "user:" + std::to_string(user); }

std::string TokenIdentity(std::string_view token) {
  const Hash hash = HashOf(token);
  return "token-sha256:" +
         absl::BytesToHexString(
             {reinterpret_cast<const char*>(hash.data()), hash.size()});
}

uint64_t DigestOf(std::string_view identity) {
  const Hash hash = HashOf(identity);
  uint64_t digest = 0;
  for (size_t i = 0; i < sizeof(digest); ++i)
    digest |= uint64_t{hash[i]} << 8 * i;
  return digest;
}

absl::StatusOr<Rules> ParseRules(const std::string& text) {
  if (text.find('\0') != std::string::npos) {
    return InvalidArgumentError("it has NUL bytes; save it as UTF-8");
  }
  Rules rules;
  int number = 0;
  for (absl::string_view line :
       absl::StrSplit(absl::StripPrefix(text, "\xEF\xBB\xBF"), '\n')) {
    ++number;
    line = absl::StripAsciiWhitespace(line);
    if (line.empty() || line.front() == '#') continue;
    if (const absl::Status added = AddRule(line, number, rules); !added.ok()) {
      return InvalidArgumentError(
          absl::StrFormat("line %d: %s", number, added.message()));
    }
  }
  return rules;
}

}  // namespace firmlog::security
