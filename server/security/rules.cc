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
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "server/security/typed_lines.h"

namespace firmlog::security {
namespace {

using absl::InvalidArgumentError;

constexpr absl::string_view kTokenPrefix = "token-sha256:";
constexpr size_t kMaxDoubts = 10;

using Hash = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

Hash HashOf(std::string_view text) {
  Hash hash{};
  FIRMLOG_CHECK(SHA256(reinterpret_cast<const unsigned char*>(text.data()),
                       text.size(), hash.data()) != nullptr);
  return hash;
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

absl::StatusOr<std::string> ParseCertificateName(const std::string& name) {
  const std::string lower = absl::AsciiStrToLower(name);
  for (const char* field : {"cn=", "/cn=", "cn =", "dns:", "uri:", "ip:"}) {
    if (!lower.starts_with(field)) continue;
    return InvalidArgumentError(
        "cert: takes a common name, DNS name or URI, with no CN= or DNS: "
        "before it");
  }
  if (name.ends_with('*')) {
    return InvalidArgumentError("a certificate's name takes no wildcard");
  }
  return CertificateIdentity(name);
}

absl::StatusOr<std::string> ParseIdentity(absl::string_view who) {
  if (absl::ConsumePrefix(&who, "user:")) return ParseUser(std::string(who));
  if (absl::ConsumePrefix(&who, kTokenPrefix)) return ParseTokenHash(who);
  if (absl::ConsumePrefix(&who, "cert:") && !who.empty()) {
    return ParseCertificateName(std::string(who));
  }
  return InvalidArgumentError(
      "WHO must be cert:NAME, token-sha256:HASH or user:NAME");
}

// 0 if it is none.
uint8_t RightNamed(absl::string_view word) {
  if (word == "read") return kRead;
  if (word == "append") return kAppend;
  if (word == "hold") return kHold | kRead;
  return word == "admin" ? kAnyRight : 0;
}

bool StartsRights(const std::string& word) {
  return RightNamed(word.substr(0, word.find(','))) != 0;
}

absl::Status BadRights() {
  return InvalidArgumentError(
      "RIGHTS must be read, hold, append or admin, joined by commas");
}

absl::StatusOr<uint8_t> ParseRights(absl::string_view list) {
  uint8_t rights = 0;
  for (const absl::string_view word : absl::StrSplit(list, ',')) {
    if (RightNamed(word) == 0) return BadRights();
    rights |= RightNamed(word);
  }
  return rights;
}

struct RuleFields {
  std::string who;  // With no quotes, and no space after its colon.
  std::string rights;
  std::string logs;
  const char* doubt = nullptr;
};

// Moves the name from `words`, where it ends at the first right.
absl::Status TakeBareName(std::vector<std::string>& words, RuleFields& fields) {
  const auto end = std::find_if(words.begin() + 1, words.end(), StartsRights);
  if (end == words.end() && words.size() >= 3) return BadRights();
  const std::string name = absl::StrJoin(words.begin(), end, " ");
  words.erase(words.begin(), end);
  const size_t start = name.find(':') + 1;  // 0 if there is none.
  const std::string rest(WithoutBlanks(name.substr(start)));
  if (rest.find_first_of(",\"") != std::string::npos || HasTypography(name) ||
      rest.starts_with('\'')) {
    return InvalidArgumentError(
        "a line is for one WHO, and a name with a comma or a quote needs a "
        "pair of straight quotes, as in cert:\"Acme, Inc\"");
  }
  if (rest.find(' ') != std::string::npos) {
    fields.doubt =
        "all the words before the rights are taken as one name; put quotes "
        "around it if that is meant";
  }
  fields.who = name.substr(0, start) + rest;
  return absl::OkStatus();
}

absl::StatusOr<RuleFields> SplitRule(absl::string_view line) {
  RuleFields fields;
  const size_t start = line.find(':') + 1;
  const absl::string_view name = WithoutBlanks(line.substr(start));
  const bool quoted =
      absl::StartsWith(name, "\"") || absl::StartsWith(name, "'");
  if (const size_t end = quoted ? name.find(name[0], 1) : name.npos;
      end != name.npos) {
    fields.who = std::string(line.substr(0, start)) +
                 std::string(WithoutBlanks(name.substr(1, end - 1)));
    line = name.substr(end + 1);
  }
  std::vector<std::string> words = TypedWords(line);
  if (std::ranges::any_of(words, StartsAComment)) {
    return InvalidArgumentError("put a comment on a line of its own");
  }
  if (fields.who.empty() && !words.empty()) {
    FIRMLOG_RETURN_IF_ERROR(TakeBareName(words, fields));
  }
  words = TypedWords(absl::StrReplaceAll(
      absl::StrJoin(words, " "), {{" , ", ","}, {", ", ","}, {" ,", ","}}));
  if (words.size() < 2) return InvalidArgumentError("expected WHO RIGHTS LOGS");
  if (words.size() > 2) {
    return InvalidArgumentError(
        "expected WHO RIGHTS LOGS: join several rights or logs with commas, "
        "and put quotes around a name that has spaces");
  }
  fields.rights = words[0];
  fields.logs = words[1];
  if (StartsRights(fields.logs)) {
    fields.doubt = "its last word is taken as LOGS, and not as a right";
  }
  return fields;
}

absl::Status AddRule(const RuleFields& fields, int number, Rules& rules) {
  FIRMLOG_ASSIGN_OR_RETURN(const uint8_t rights, ParseRights(fields.rights));
  absl::string_view who = fields.who;
  const bool is_token = absl::StartsWith(who, kTokenPrefix);
  FIRMLOG_ASSIGN_OR_RETURN(const std::string name,
                           is_token ? TakeTokenName(who) : std::string());
  FIRMLOG_ASSIGN_OR_RETURN(const std::string identity, ParseIdentity(who));
  const uint64_t owner = DigestOf(name.empty() ? identity : "token:" + name);
  for (absl::string_view pattern : absl::StrSplit(fields.logs, ',')) {
    const bool is_prefix = absl::ConsumeSuffix(&pattern, "*");
    const std::string log(pattern);
    if (!(is_prefix && log.empty()) && !CheckLogName(log).ok()) {
      return InvalidArgumentError(
          "LOGS must be a log's name, PREFIX* or *, with no quotes, joined by "
          "commas");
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

absl::StatusOr<Rules> ParseRules(const std::string& text,
                                 std::vector<std::string>* doubts) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto lines, SplitTypedLines(text));
  Rules rules;
  for (const TypedLine& line : lines) {
    const absl::StatusOr<RuleFields> fields = SplitRule(line.text);
    const absl::Status status =
        fields.ok() ? AddRule(*fields, line.number, rules) : fields.status();
    if (!status.ok()) {
      return InvalidArgumentError(
          absl::StrFormat("line %d: %s", line.number, status.message()));
    }
    if (fields->doubt != nullptr && doubts != nullptr &&
        doubts->size() < kMaxDoubts) {
      doubts->push_back(
          absl::StrFormat("line %d: %s", line.number, fields->doubt));
    }
  }
  return rules;
}

}  // namespace firmlog::security
