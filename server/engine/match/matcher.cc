#include "server/engine/match/matcher.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "pmem/check.h"
#include "server/engine/format/archive_format.h"

namespace firmlog::engine {
namespace {

// A few milliseconds at worst, and usually hundreds of records.
constexpr uint64_t kMaxUntimedWork = uint64_t{1} << 20;

bool HasField(const RecordView& record, const Filter& filter) {
  if (filter.test == Filter::Test::kKey) return record.key == filter.value;
  for (std::string_view rest = record.headers; !rest.empty();) {
    const HeaderView header = NextHeader(rest);
    if (header.name == filter.name &&
        (filter.test == Filter::Test::kHeaderName ||
         header.value == filter.value)) {
      return true;
    }
  }
  return false;
}

}  // namespace

ReadOptions WithKeyOfFilters(ReadOptions options) {
  for (const Filter& filter : options.filters) {
    if (options.key.empty() && filter.test == Filter::Test::kKey &&
        !filter.negate) {
      options.key = filter.value;
    }
  }
  return options;
}

absl::StatusOr<Matcher> Matcher::Of(const ReadOptions& options,
                                    size_t step_bytes, Regex::Copy copy) {
  if (options.filters.size() > kMaxFilters) {
    return Refusal(
        Reason::kTooLarge,
        absl::StrFormat("the read has %d filters, and the limit is %d",
                        options.filters.size(), kMaxFilters));
  }
  Matcher matcher(options.key, step_bytes);
  for (const Filter& filter : options.filters) {
    FIRMLOG_RETURN_IF_ERROR(matcher.Add(filter, copy));
  }
  matcher.deadline_ = std::chrono::steady_clock::now() + kStepTime;
  return matcher;
}

absl::Status Matcher::Add(const Filter& filter, Regex::Copy copy) {
  if (filter.test != Filter::Test::kRegex) {
    if (filter.ignore_case) {
      return Refusal(Reason::kInvalidArgument,
                     "only a regular expression can ignore case");
    }
    if (filter.test != Filter::Test::kKey && filter.name.empty()) {
      return Refusal(Reason::kInvalidArgument,
                     "a filter on a header needs the header's name");
    }
    field_tests_.push_back(&filter);
    return absl::OkStatus();
  }
  if (filter.value.size() > kMaxRegexBytes) {
    return Refusal(Reason::kTooLarge,
                   absl::StrFormat(
                       "a regular expression has %d bytes, and the limit is %d",
                       filter.value.size(), kMaxRegexBytes));
  }
  FIRMLOG_ASSIGN_OR_RETURN(auto regex,
                           Regex::Of(filter.value, filter.ignore_case, copy));
  instructions_ += regex->instructions();
  const LiteralFinder* const finder = filter.negate ? nullptr : regex->finder();
  if (finder != nullptr &&
      (finder_ == nullptr || finder->shortest() > finder_->shortest())) {
    finder_ = finder;
  }
  body_tests_.push_back({std::move(regex), filter.negate});
  return absl::OkStatus();
}

bool Matcher::MayPass(const RecordView& record) const {
  if (!key_.empty() && record.key != key_) return false;
  for (const Filter* const filter : field_tests_) {
    if (HasField(record, *filter) == filter->negate) return false;
  }
  for (const BodyTest& test : body_tests_) {
    if (!test.negate && !test.regex->MayMatch(record.body)) return false;
  }
  return true;
}

Matcher::Verdict Matcher::Judge(const StoredRecord& stored) {
  if (step_is_over_ || (untimed_work_ > kMaxUntimedWork && StepIsOver())) {
    return Verdict::kLeftForLater;
  }
  const std::string_view body = stored.record.body;
  for (const BodyTest& test : body_tests_) {
    if (test.negate && !test.regex->MayMatch(body)) continue;
    if (body.size() * instructions_ > kMaxRecordWork) {
      step_is_over_ = true;
      status_ =
          Refusal(Reason::kTooLarge,
                  absl::StrFormat(
                      "the record at LSN %d has %d bytes, and regular "
                      "expressions this large can search only %d: simplify "
                      "them, or add one that leaves the record out",
                      stored.lsn, body.size(), kMaxRecordWork / instructions_));
      return Verdict::kLeftForLater;
    }
    untimed_work_ += (body.size() + 1) * test.regex->instructions();
    if (test.regex->Matches(body) == test.negate) return Verdict::kFails;
  }
  passed_bytes_ += kFramePrefixBytes + stored.record.packed.size();
  step_is_over_ = passed_bytes_ >= step_bytes_;
  return Verdict::kPasses;
}

bool Matcher::StepIsOver() {
  untimed_work_ = 0;
  step_is_over_ |= std::chrono::steady_clock::now() >= deadline_;
  return step_is_over_;
}

double Matcher::ShareUsed() const {
  const std::chrono::duration<double> left =
      deadline_ - std::chrono::steady_clock::now();
  return std::max(1 - left / kStepTime,
                  static_cast<double>(passed_bytes_) /
                      static_cast<double>(step_bytes_ + 1));
}

}  // namespace firmlog::engine
