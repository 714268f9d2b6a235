#include "server/engine/match/regex.h"

#include <openssl/asn1.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <list>
#include <mutex>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "re2/re2.h"
#include "server/engine/match/required_literals.h"

namespace firmlog::engine {
namespace {

// Thread-safe.
class RegexCache {
 public:
  using Key = std::tuple<bool, Regex::Copy, std::string>;

  std::shared_ptr<const Regex> Find(const Key& key) {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find(kept_, key, &Kept::key);
    if (found == kept_.end()) return nullptr;
    kept_.splice(kept_.begin(), kept_, found);
    return found->regex;
  }

  void Keep(const Key& key, std::shared_ptr<const Regex> regex) {
    const std::scoped_lock lock(mutex_);
    kept_.push_front({key, std::move(regex)});
    if (kept_.size() > Regex::kKept) kept_.pop_back();
  }

 private:
  struct Kept {
    Key key;
    std::shared_ptr<const Regex> regex;
  };

  std::mutex mutex_;
  std::list<Kept> kept_;  // The latest first.
};

absl::StatusOr<std::shared_ptr<const Regex>> CompileRegex(
    const std::string& pattern, bool ignore_case) {
  const auto refuse = [&pattern](Reason reason, const std::string& why) {
    return Refusal(reason, absl::StrFormat("the regular expression %s %s",
                                           Quote(pattern), why));
  };
  if (pattern.find('\n') != std::string::npos) {
    return refuse(Reason::kInvalidArgument,
                  "has a newline, but no match spans lines; use | for \"or\"");
  }
  RE2::Options options(RE2::Quiet);
  options.set_case_sensitive(!ignore_case);
  options.set_never_capture(true);
  options.set_max_mem(Regex::kMaxMemoryBytes);
  auto compiled = std::make_unique<const RE2>(pattern, options);
  if (compiled->error_code() == RE2::ErrorPatternTooLarge ||
      std::cmp_greater(compiled->ProgramSize(), Regex::kMaxInstructions)) {
    return refuse(Reason::kTooLarge,
                  absl::StrFormat("compiles to more than %d instructions",
                                  Regex::kMaxInstructions));
  }
  if (!compiled->ok()) {
    const std::string& error = compiled->error();
    const std::string& part = compiled->error_arg();
    return refuse(
        Reason::kInvalidArgument,
        "is not valid for RE2: " + error.substr(0, error.find(": ")) +
            (part.empty() || part == pattern ? "" : " " + Quote(part)));
  }
  return std::make_shared<const Regex>(std::move(compiled));
}

bool IsAllAscii(std::string_view text) {
  uint64_t seen = 0;
  for (; text.size() >= sizeof(seen); text.remove_prefix(sizeof(seen))) {
    uint64_t word = 0;
    std::memcpy(&word, text.data(), sizeof(word));
    seen |= word;
  }
  for (const char byte : text) seen |= static_cast<uint8_t>(byte);
  return (seen & 0x8080'8080'8080'8080) == 0;
}

// To RE2, not even "." matches a byte that is not UTF-8, so one stray byte
// would hide a line from "a.*b".
std::string WithStrayBytesReplaced(std::string_view text) {
  std::string replaced;
  replaced.reserve(text.size());
  while (!text.empty()) {
    unsigned long code = 0;  // NOLINT(google-runtime-int)
    const int size =
        UTF8_getc(reinterpret_cast<const unsigned char*>(text.data()),
                  static_cast<int>(text.size()), &code);
    const bool is_valid = size > 0 && code <= 0x10ffff;
    replaced.append(is_valid ? text.substr(0, size) : "\ufffd");
    text.remove_prefix(is_valid ? size : 1);
  }
  return replaced;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Regex>> Regex::Of(
    const std::string& pattern, bool ignore_case, Copy copy) {
  static auto& cache = *new RegexCache;
  const RegexCache::Key key(ignore_case, copy, pattern);
  if (auto kept = cache.Find(key)) return kept;
  FIRMLOG_ASSIGN_OR_RETURN(auto regex, CompileRegex(pattern, ignore_case));
  cache.Keep(key, regex);
  return regex;
}

Regex::Regex(std::unique_ptr<const RE2> compiled)
    : compiled_(std::move(compiled)), instructions_(compiled_->ProgramSize()) {
  std::vector<std::string> literals = RequiredLiterals(*compiled_);
  if (LiteralFinder::IsSupported() && !literals.empty() &&
      literals.size() <= LiteralFinder::kMaxLiterals) {
    finder_.emplace(std::move(literals));
  }
}

Regex::~Regex() = default;

bool Regex::Matches(std::string_view body) const {
  std::string replaced;
  if (!IsAllAscii(body)) body = replaced = WithStrayBytesReplaced(body);
  do {
    const std::string_view line = body.substr(0, body.find('\n'));
    if (compiled_->Match({line.data(), line.size()}, 0, line.size(),
                         RE2::UNANCHORED, nullptr, 0)) {
      return true;
    }
    body.remove_prefix(std::min(line.size() + 1, body.size()));
  } while (!body.empty());
  return false;
}

}  // namespace firmlog::engine
