#include "server/engine/upkeep/scrubber.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "firmlog/error.h"
#include "firmlog/units.h"
#include "pmem/check.h"

namespace firmlog::engine {
namespace {

constexpr int64_t kFirstScrubAfterSeconds = 60;
// What a log or a damaged range is taken to cost in seeks, however small it is.
constexpr int64_t kScrubSeekBytes = 64 << 10;
// A lack of descriptors may pass, but one file must not hold up all the others.
constexpr int kMaxFailedSteps = 10;

}  // namespace

void Scrubber::Step() {
  if (options_.interval.count() == 0) return;
  if (!std::exchange(resumed_, true)) Resume();
  if (--steps_until_pass_ <= 0 && !in_pass_) BeginPass();
  if (!in_pass_) return;
  for (auto budget = static_cast<int64_t>(options_.bytes_per_second);
       budget > 0 && !logs_.empty();) {
    const absl::Status status = ScrubLog(budget);
    // The next round starts from the log's new front.
    if (HasReason(status, Reason::kTrimmed)) continue;
    if (HasReason(status, Reason::kUnavailable)) {
      if (++failed_steps_ < kMaxFailedSteps) break;
      SkipFile(status);
    } else if (!status.ok()) {
      hint_.next_lsn = hint_.end_lsn;
      if (!HasReason(status, Reason::kLogNotFound) &&
          !HasReason(status, Reason::kLogReplaced)) {
        ++hint_.damaged_places;
        archive_.signals().health.NoticeCorruption(absl::DataLossError(
            absl::StrFormat("the scrub must skip the rest of a log: %s",
                            status.message())));
      }
    }
    failed_steps_ = 0;
    if (hint_.next_lsn >= hint_.end_lsn) {
      logs_.pop_back();
      EnterLog();
    }
  }
  if (logs_.empty()) EndPass();
  hint_.Save(archive_);
}

int64_t Scrubber::NowSeconds() const {
  return archive_.signals().clock.Now() / 1'000'000'000;
}

void Scrubber::Resume() {
  const int64_t now = NowSeconds();
  const int64_t interval = options_.interval.count();
  const std::optional<ScrubHint> saved = ScrubHint::Load(archive_);
  hint_ = saved.value_or(ScrubHint{});
  // A clock that was ahead must not put the next pass off.
  if (!saved.has_value() || hint_.began > now) {
    hint_.began =
        now - std::max<int64_t>(interval - kFirstScrubAfterSeconds, 0);
    hint_.Save(archive_);
  }
  steps_until_pass_ = interval - (now - std::max(hint_.began, now - interval));
  if (hint_.log_id == 0) return;
  ListLogs(hint_.log_id);
  // The end stays as well, or a log that grows quickly would never be left.
  if (logs_.empty() || logs_.back().id != hint_.log_id) EnterLog();
}

void Scrubber::BeginPass() {
  steps_until_pass_ = options_.interval.count();
  hint_ = {.began = NowSeconds()};
  ListLogs(UINT64_MAX);
  EnterLog();
}

void Scrubber::ListLogs(uint64_t last_id) {
  in_pass_ = true;
  logs_ = archive_.catalog().Views();
  std::erase_if(logs_,
                [last_id](const LogView& log) { return log.id > last_id; });
}

void Scrubber::EnterLog() {
  hint_.log_id = logs_.empty() ? 0 : logs_.back().id;
  hint_.next_lsn = 0;
  hint_.end_lsn = logs_.empty() ? 0 : logs_.back().end.lsn;
  next_offset_.reset();
}

absl::Status Scrubber::FindNext(Scanner& scanner) {
  if (next_offset_.has_value() && hint_.next_lsn >= scanner.log().first.lsn) {
    return absl::OkStatus();
  }
  absl::StatusOr<Position> next = scanner.SeekLsn(hint_.next_lsn);
  if (HasReason(next.status(), Reason::kCorrupt)) {
    ++hint_.damaged_places;
    next = scanner.SeekLsn(DetailOf(next.status()).actual_end);
  }
  FIRMLOG_RETURN_IF_ERROR(next.status());
  hint_.next_lsn = next->lsn;
  next_offset_ = next->offset;
  return absl::OkStatus();
}

absl::Status Scrubber::ScrubLog(int64_t& budget) {
  const uint64_t allowed = budget;
  budget -= kScrubSeekBytes;
  FIRMLOG_ASSIGN_OR_RETURN(
      const LogView log,
      archive_.catalog().View({logs_.back().name, logs_.back().id}));
  hint_.end_lsn = std::min(hint_.end_lsn, log.end.lsn);
  Scanner scanner(archive_, log, pmem::OpenMode::kReadDirect);
  FIRMLOG_RETURN_IF_ERROR(FindNext(scanner));
  const uint64_t begin = *next_offset_;
  Position next{hint_.next_lsn, begin};
  // One file at a time, so that a failure is known to be of the file at
  // `begin`.
  const auto extent = archive_.catalog().ExtentAt(log.id, begin);
  const uint64_t stop = std::min(
      {log.end.offset, begin + allowed, extent ? extent->end.offset : begin});

  bool damaged = false;
  // At least once: LSNs that have no bytes left to lie in are damage too.
  while (!damaged && next.lsn < hint_.end_lsn &&
         (next.offset < stop || next.lsn == hint_.next_lsn)) {
    FIRMLOG_ASSIGN_OR_RETURN(
        const Span span, scanner.SpanAt(next, std::min(stop - next.offset,
                                                       Scanner::kBulkBytes)));
    damaged = !span.frame.has_value();
    if (damaged) {
      absl::Status report = scanner.Report(next, span.end);
      if (!HasReason(report, Reason::kCorrupt)) return report;
    }
    next = span.end;
  }
  if (!damaged) {
    FIRMLOG_ASSIGN_OR_RETURN(const auto file,
                             scanner.FindDamagedIndex(begin, next.offset));
    // A bad sector that held only zeros has cost no record.
    damaged = file.has_value() || !scanner.unreadable().ok();
    if (damaged) {
      archive_.signals().health.NoticeCorruption(absl::DataLossError(
          file.has_value() ? "corrupt: " + scanner.DescribeIndexDamage(*file)
                           : absl::StrFormat("corrupt: %s",
                                             scanner.unreadable().message())));
    }
  }
  hint_.damaged_places += damaged ? 1 : 0;
  hint_.next_lsn = next.lsn;
  next_offset_ = next.offset;
  const uint64_t bytes = next.offset - begin;
  budget -= static_cast<int64_t>(bytes);
  hint_.bytes += bytes;
  archive_.signals().measurements.scrubbed_bytes.Add(bytes);
  return absl::OkStatus();
}

void Scrubber::SkipFile(const absl::Status& cause) {
  ++hint_.skipped_files;
  archive_.signals().health.Notice(
      absl::StrFormat("the scrub skips a file: %s", cause.message()));
  std::optional<Extent> extent;
  if (next_offset_.has_value()) {
    extent = archive_.catalog().ExtentAt(hint_.log_id, *next_offset_);
  }
  hint_.next_lsn = extent ? extent->end.lsn : hint_.end_lsn;
  if (extent) next_offset_ = extent->end.offset;
}

void Scrubber::EndPass() {
  in_pass_ = false;
  Signals& signals = archive_.signals();
  signals.measurements.scrub_passes.Add(1);
  std::string outcome =
      hint_.damaged_places == 0
          ? "no damage"
          : absl::StrFormat("damage in %d places; see \"firmlog repair\"",
                            hint_.damaged_places);
  if (hint_.skipped_files != 0) {
    absl::StrAppendFormat(&outcome, "; files skipped: %d", hint_.skipped_files);
  }
  const std::string report =
      absl::StrFormat("the scrub has checked %s of the archive: %s",
                      FormatSize(hint_.bytes), outcome);
  const bool clean = hint_.damaged_places == 0 && hint_.skipped_files == 0;
  clean ? signals.health.GoodNews(report) : signals.health.Notice(report);
}

}  // namespace firmlog::engine
