// A read's filters, at work for one step.

#ifndef FIRMLOG_SERVER_ENGINE_MATCH_MATCHER_H_
#define FIRMLOG_SERVER_ENGINE_MATCH_MATCHER_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "firmlog/types.h"
#include "server/engine/base/reader.h"
#include "server/engine/match/regex.h"

namespace firmlog::engine {

// `options`, with the key that a filter requires as its `key`, so that an index
// can find it.
ReadOptions WithKeyOfFilters(ReadOptions options);

// It also says when the step is over: once the records that passed fill it, or
// its time is up. One thread.
class Matcher {
 public:
  static constexpr std::chrono::milliseconds kStepTime{10};
  // RE2 cannot be interrupted, so this bounds one record's bytes times the
  // instructions of all the expressions: a few seconds at the very worst.
  static constexpr uint64_t kMaxRecordWork = uint64_t{1} << 29;

  enum class Verdict : uint8_t { kPasses, kFails, kLeftForLater };

  // For the key and filters of `options`, which must outlive it. Fails with a
  // typed refusal if they are not valid.
  static absl::StatusOr<Matcher> Of(const ReadOptions& options,
                                    size_t step_bytes,
                                    Regex::Copy copy = Regex::Copy::kUsual);

  // If not null, the body of each record that passes has one of its literals.
  const LiteralFinder* finder() const { return finder_; }

  // Quick, and true of every record that passes.
  bool MayPass(const RecordView& record) const;
  // For a record that may pass. Only the first is sure to be judged, and then
  // only if status() stays OK.
  Verdict Judge(const StoredRecord& stored);

  bool StepIsOver();
  // Of the step's time or its bytes, whichever is more.
  double ShareUsed() const;
  // Why a record can never be judged.
  const absl::Status& status() const { return status_; }

 private:
  struct BodyTest {
    std::shared_ptr<const Regex> regex;
    bool negate;
  };

  Matcher(std::string_view key, size_t step_bytes)
      : key_(key), step_bytes_(step_bytes) {}

  absl::Status Add(const Filter& filter, Regex::Copy copy);

  std::string_view key_;
  std::vector<const Filter*> field_tests_;
  std::vector<BodyTest> body_tests_;
  const LiteralFinder* finder_ = nullptr;
  uint64_t instructions_ = 0;

  size_t step_bytes_;
  size_t passed_bytes_ = 0;
  std::chrono::steady_clock::time_point deadline_;
  uint64_t untimed_work_ = 0;  // Since the clock was read.
  bool step_is_over_ = false;
  absl::Status status_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_MATCH_MATCHER_H_
