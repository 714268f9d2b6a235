#include "server/engine/scrubber.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/units.h"
#include "pmem/check.h"

namespace firmlog::engine {
namespace {

constexpr std::chrono::seconds kFirstScrubAfter{60};
constexpr uint64_t kScrubReadBytes = uint64_t{1} << 20;
// What a log or a damaged range is taken to cost in seeks, however small it is.
constexpr int64_t kScrubSeekBytes = 64 << 10;

}  // namespace

Scrubber::Scrubber(ArchiveFiles& archive, const ScrubOptions& options)
    : archive_(archive),
      options_(options),
      steps_until_pass_(std::min(options.interval, kFirstScrubAfter).count()) {}

void Scrubber::Step() {
  if (options_.interval.count() == 0) return;
  if (--steps_until_pass_ <= 0 && !in_pass_) BeginPass();
  if (!in_pass_) return;
  for (auto budget = static_cast<int64_t>(options_.bytes_per_second);
       budget > 0 && !logs_.empty();) {
    const absl::Status status = ScrubLog(budget);
    // The next step starts from the log's new front.
    if (HasReason(status, Reason::kTrimmed)) continue;
    if (!status.ok() && !HasReason(status, Reason::kLogNotFound) &&
        !HasReason(status, Reason::kLogReplaced)) {
      ++pass_damage_;
      archive_.signals().NoticeCorruption(absl::DataLossError(absl::StrFormat(
          "the scrub must skip the rest of a log: %s", status.message())));
    }
    if (!status.ok() || next_.lsn >= logs_.back().end.lsn) {
      logs_.pop_back();
      next_ = {};
    }
  }
  if (logs_.empty()) EndPass();
}

void Scrubber::BeginPass() {
  in_pass_ = true;
  steps_until_pass_ = options_.interval.count();
  logs_ = archive_.catalog().Views([](const LogSettings&) { return true; });
  pass_bytes_ = pass_damage_ = 0;
}

absl::Status Scrubber::ScrubLog(int64_t& budget) {
  const LogView& listed = logs_.back();
  const uint64_t allowed = budget;
  budget -= kScrubSeekBytes;
  FIRMLOG_ASSIGN_OR_RETURN(const LogView log,
                           archive_.catalog().View({listed.name, listed.id}));
  if (next_.lsn < log.first.lsn) next_ = log.first;
  const uint64_t begin = next_.offset;
  const uint64_t stop = std::min(listed.end.offset, begin + allowed);

  Scanner scanner(archive_, log, Scanner::Cache::kBypass);
  bool damaged = false;
  // LSNs that have no bytes left to lie in are damage too.
  const auto unplaced = [&] {
    return next_.lsn < listed.end.lsn && next_.offset >= listed.end.offset;
  };
  while (!damaged && (next_.offset < stop || unplaced())) {
    FIRMLOG_ASSIGN_OR_RETURN(
        const Span span,
        scanner.SpanAt(next_, std::min(stop - next_.offset, kScrubReadBytes)));
    damaged = !span.frame.has_value();
    if (damaged) {
      absl::Status report = scanner.Report(next_, span.end);
      if (!HasReason(report, Reason::kCorrupt)) return report;
    }
    next_ = span.end;
  }
  if (!damaged) {
    FIRMLOG_ASSIGN_OR_RETURN(const auto file,
                             scanner.FindDamagedIndex(begin, next_.offset));
    damaged = file.has_value();
    if (damaged) {
      archive_.signals().NoticeCorruption(absl::DataLossError(absl::StrFormat(
          "corrupt: the header, the index or the size of %s is damaged",
          archive_.PathOf(*file))));
    }
  }
  pass_damage_ += damaged ? 1 : 0;
  const uint64_t bytes = next_.offset - begin;
  budget -= static_cast<int64_t>(bytes);
  pass_bytes_ += bytes;
  archive_.signals().scrubbed_bytes.Add(bytes);
  return absl::OkStatus();
}

void Scrubber::EndPass() {
  in_pass_ = false;
  Signals& signals = archive_.signals();
  signals.scrub_passes.Add(1);
  signals.Notice(absl::StrFormat(
      "the scrub has checked %s of the archive: %s", FormatSize(pass_bytes_),
      pass_damage_ == 0
          ? "no damage"
          : absl::StrFormat("damage in %d places; see \"firmlog repair\"",
                            pass_damage_)));
}

}  // namespace firmlog::engine
