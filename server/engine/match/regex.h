// A regular expression that treats a body as grep treats a file.

#ifndef FIRMLOG_SERVER_ENGINE_MATCH_REGEX_H_
#define FIRMLOG_SERVER_ENGINE_MATCH_REGEX_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "server/engine/match/literal_finder.h"

namespace re2 {
class RE2;
}  // namespace re2

namespace firmlog::engine {

// Thread-safe.
class Regex {
 public:
  static constexpr size_t kMaxInstructions = 20'000;
  static constexpr size_t kMaxMemoryBytes = size_t{4} << 20;
  // The process keeps those that were asked for last. Readers hold none between
  // their steps, so no number of reads takes more memory.
  static constexpr size_t kKept = 32;

  // Threads that match with the same copy contend for RE2's lock.
  enum class Copy : bool { kUsual, kSpare };

  // Fails with a typed refusal.
  static absl::StatusOr<std::shared_ptr<const Regex>> Of(
      const std::string& pattern, bool ignore_case, Copy copy = Copy::kUsual);

  // `compiled` is valid.
  explicit Regex(std::unique_ptr<const re2::RE2> compiled);
  ~Regex();

  // At worst, matching takes a step for each of these and each byte.
  size_t instructions() const { return instructions_; }
  // If not null, every match contains one of its literals.
  const LiteralFinder* finder() const { return finder_ ? &*finder_ : nullptr; }

  // Quick, and true of every body that matches.
  bool MayMatch(std::string_view body) const {
    return !finder_ || finder_->Find(body) != std::string_view::npos;
  }
  // Whether a line of `body` contains a match.
  bool Matches(std::string_view body) const;

 private:
  const std::unique_ptr<const re2::RE2> compiled_;
  const size_t instructions_;
  std::optional<LiteralFinder> finder_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_MATCH_REGEX_H_
