#include "server/engine/read/log_reader.h"

#include <algorithm>

#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"
#include "server/engine/read/key_history.h"
#include "server/engine/read/scanner.h"

namespace firmlog::engine {
namespace {

// Reading a frame on its own costs about as much as scanning this many bytes.
constexpr size_t kLoneFrameCostBytes = 512;
constexpr uint64_t kNoEnd = UINT64_MAX;

uint64_t EndOf(const LogView& log, const ReadOptions& options) {
  if (options.end_lsn != 0) return options.end_lsn;
  return options.follow ? kNoEnd : log.end.lsn;
}

class LogReader final : public Reader {
 public:
  LogReader(Archive& archive, const LogView& log, ReadOptions options,
            Position start, SettledEnd settled_end)
      : archive_(archive),
        name_(log.name),
        options_(std::move(options)),
        settled_end_(std::move(settled_end)),
        min_time_(std::max(options_.since_unix_nanos.value_or(INT64_MIN),
                           options_.min_time_unix_nanos.value_or(INT64_MIN))),
        end_lsn_(EndOf(log, options_)),
        remaining_(options_.limit == 0 ? UINT64_MAX : options_.limit),
        next_lsn_(start.lsn),
        scan_(start),
        watcher_{.log_id = log.id,
                 .stale = options_.allow_stale,
                 .until = options_.until_unix_nanos.value_or(INT64_MAX)} {}
  ~LogReader() override { Unwatch(); }

  // The scan then starts where the history ends.
  void UseIndex(const KeySnapshot& key, size_t span) {
    if (key.log_end.lsn <= scan_.lsn) return;
    history_.emplace(key.last, scan_.lsn, span);
    scan_ = key.log_end;
  }

  uint64_t log_id() const override { return watcher_.log_id; }
  uint64_t next_lsn() const override { return next_lsn_; }
  uint64_t end_lsn() const override {
    return end_lsn_ == kNoEnd ? 0 : end_lsn_;
  }

  absl::StatusOr<ReadProgress> Offer(size_t max_bytes,
                                     RecordTaker take) override {
    if (overdue_) FIRMLOG_RETURN_IF_ERROR(EndWhereTheLogDoes());
    archive_.CatchUp();
    FIRMLOG_ASSIGN_OR_RETURN(LogView log,
                             archive_.catalog().View({name_, log_id()}));
    Scanner scanner(archive_, std::move(log));
    const uint64_t remaining_before = remaining_;
    const absl::Status status = history_.has_value()
                                    ? ReadHistory(scanner, max_bytes, take)
                                    : Scan(scanner, max_bytes, take);
    // After some records, the failure is left for the next call to meet.
    if (!status.ok() && remaining_ == remaining_before) return status;
    const bool caught_up = next_lsn_ == scanner.log().end.lsn;
    if (caught_up && !finished()) {
      const Signals& signals = archive_.signals();
      overdue_ = signals.clock.Now() >= watcher_.until;
      // One that has visited some is woken to hear of it.
      if (remaining_ == remaining_before && !overdue_) {
        FIRMLOG_RETURN_IF_ERROR(signals.readers.CheckMayWait(watcher_.stale));
      }
    }
    return ReadProgress{caught_up, finished(), overdue_};
  }

  bool Watch(std::function<void()> wake) override {
    if (finished() || overdue_ || history_.has_value()) return false;
    watcher_.wake = std::move(wake);
    // Once woken, this reader is another thread's.
    return archive_.Watch(watcher_, next_lsn_);
  }

  bool Unwatch() override { return archive_.watchers().Remove(watcher_); }

 private:
  bool finished() const {
    return past_until_ || remaining_ == 0 || next_lsn_ >= end_lsn_;
  }

  absl::Status EndWhereTheLogDoes() {
    FIRMLOG_RETURN_IF_ERROR(
        archive_.signals().readers.CheckMayWait(watcher_.stale));
    FIRMLOG_ASSIGN_OR_RETURN(const uint64_t end,
                             settled_end_({name_, log_id()}));
    end_lsn_ = std::min(end_lsn_, end);
    overdue_ = false;
    return absl::OkStatus();
  }

  // False if the record was not taken.
  bool Deliver(const StoredRecord& stored, RecordTaker take) {
    next_lsn_ = stored.lsn;
    past_until_ = options_.until_unix_nanos.has_value() &&
                  stored.time_unix_nanos >= *options_.until_unix_nanos;
    if (past_until_) return true;
    if (stored.time_unix_nanos >= min_time_ &&
        (options_.key.empty() || stored.record.key == options_.key)) {
      if (!take(stored)) return false;
      --remaining_;
    }
    ++next_lsn_;
    return true;
  }

  absl::Status Scan(Scanner& scanner, size_t max_bytes, RecordTaker take) {
    const uint64_t stop =
        std::min(scanner.log().end.offset,
                 scan_.offset + std::clamp<uint64_t>(max_bytes, 1, UINT32_MAX));
    // A read of a few records should not fetch many.
    const uint64_t wanted =
        options_.key.empty() && remaining_ < 64 ? 4096 : Scanner::kBulkBytes;
    // Waiting for LSNs that have no bytes left to lie in would never end.
    if (const Position end = scanner.log().end;
        !finished() && scan_.lsn < end.lsn && scan_.offset >= end.offset) {
      return scanner.Report(scan_, end);
    }
    bool taken = true;
    const auto step = [&](const Frame& frame) {
      taken = Deliver(frame.stored, take);
      if (taken) scan_ = frame.next;
      return taken && !finished() && scan_.offset < stop;
    };
    while (taken && !finished() && scan_.offset < stop) {
      FIRMLOG_ASSIGN_OR_RETURN(
          const Frame frame,
          scanner.FrameAt(scan_, std::min(stop - scan_.offset, wanted)));
      if (step(frame)) scanner.VisitBuffered(scan_, step);
    }
    return absl::OkStatus();
  }

  absl::Status ReadHistory(Scanner& scanner, size_t max_bytes,
                           RecordTaker take) {
    for (size_t bytes = 0;
         !finished() && !history_->empty() && bytes <= max_bytes;
         bytes += kLoneFrameCostBytes) {
      if (history_->walking()) {
        const absl::StatusOr<size_t> walked = history_->Walk(scanner);
        if (HasReason(walked.status(), Reason::kCorrupt)) {
          // The chain is broken, so only a scan finds the records before.
          FIRMLOG_ASSIGN_OR_RETURN(const Position next,
                                   scanner.SeekLsn(next_lsn_));
          if (next.lsn != next_lsn_) return Trimmed(name_, next_lsn_, next.lsn);
          scan_ = next;
          history_.reset();
          return absl::OkStatus();
        }
        FIRMLOG_RETURN_IF_ERROR(walked.status());
        bytes += *walked;
        continue;
      }
      if (history_->front().lsn >= end_lsn_) {
        next_lsn_ = end_lsn_;
        break;
      }
      FIRMLOG_ASSIGN_OR_RETURN(const Frame frame,
                               scanner.FrameAt(history_->front()));
      if (!Deliver(frame.stored, take)) break;
      bytes += frame.stored.record.packed.size();
      history_->PopFront();
    }
    if (history_->empty() && !finished()) {
      history_.reset();
      next_lsn_ = std::min(scan_.lsn, end_lsn_);
    }
    return absl::OkStatus();
  }

  Archive& archive_;
  const std::string name_;
  const ReadOptions options_;
  const SettledEnd settled_end_;
  const int64_t min_time_;
  uint64_t end_lsn_;
  uint64_t remaining_;
  uint64_t next_lsn_;
  bool past_until_ = false;
  bool overdue_ = false;
  std::optional<KeyHistory> history_;
  Position scan_;
  Watcher watcher_;
};

absl::StatusOr<Position> FindStart(Scanner& scanner,
                                   const ReadOptions& options) {
  const LogView& log = scanner.log();
  if (!options.follow && options.end_lsn > log.end.lsn) {
    return PastTheEnd(log.name, options.end_lsn, log.end.lsn);
  }
  if (options.since_unix_nanos.has_value()) {
    return scanner.SeekTime(*options.since_unix_nanos);
  }
  if (options.last.has_value()) {
    return scanner.SeekLsn(log.end.lsn - std::min(*options.last, log.end.lsn));
  }
  return scanner.SeekStart(options.from_lsn);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Reader>> OpenLogReader(
    Archive& archive, LogRef log, const ReadOptions& options,
    const std::optional<KeySnapshot>& key, size_t history_span,
    SettledEnd settled_end) {
  archive.CatchUp();
  for (;;) {
    FIRMLOG_ASSIGN_OR_RETURN(const LogView view, archive.catalog().View(log));
    Scanner scanner(archive, view);
    const absl::StatusOr<Position> start = FindStart(scanner, options);
    // A trim that overtook the search need not have reached its target.
    if (HasReason(start.status(), Reason::kTrimmed) &&
        DetailOf(start.status()).actual > view.first.lsn) {
      continue;
    }
    FIRMLOG_RETURN_IF_ERROR(start.status());
    auto reader = std::make_unique<LogReader>(archive, view, options, *start,
                                              std::move(settled_end));
    // The index does not know which keys a gap held.
    if (key.has_value() && start->lsn >= view.gaps_end_lsn)
      reader->UseIndex(*key, history_span);
    return reader;
  }
}

}  // namespace firmlog::engine
