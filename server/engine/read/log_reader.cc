#include "server/engine/read/log_reader.h"

#include <algorithm>

#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"
#include "server/engine/match/matcher.h"
#include "server/engine/read/last_matches.h"
#include "server/engine/read/reverse_reader.h"
#include "server/engine/read/scanner.h"
#include "server/engine/read/scout.h"
#include "server/engine/read/sifter.h"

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
        min_time_(EarliestTimeOf(options_)),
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
    const uint64_t lsn_before = next_lsn_;
    const absl::Status status = Step(scanner, max_bytes, take);
    const uint64_t scanned = options_.searches() && next_lsn_ > lsn_before
                                 ? next_lsn_ - lsn_before
                                 : 0;
    // After some progress, the failure is left for the next call to meet.
    if (!status.ok() && remaining_ == remaining_before && scanned == 0) {
      return status;
    }
    const bool caught_up = next_lsn_ == scanner.log().end.lsn;
    if (caught_up && !finished()) {
      const Signals& signals = archive_.signals();
      overdue_ = signals.clock.Now() >= watcher_.until;
      // One that has visited some is woken to hear of it.
      if (remaining_ == remaining_before && !overdue_) {
        FIRMLOG_RETURN_IF_ERROR(signals.readers.CheckMayWait(watcher_.stale));
      }
    }
    return ReadProgress{caught_up,
                        finished(),
                        overdue_,
                        scanner.log().first.lsn,
                        scanner.log().end.lsn,
                        reached_time_,
                        scanned};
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

  absl::Status Step(Scanner& scanner, size_t max_bytes, RecordTaker take) {
    if (!options_.searches()) {
      return history_.has_value()
                 ? ReadHistory(scanner, nullptr, max_bytes, take)
                 : Scan(scanner, max_bytes, take);
    }
    if (!history_.has_value()) return Search(scanner, max_bytes, take);
    FIRMLOG_ASSIGN_OR_RETURN(Matcher matcher, Matcher::Of(options_, max_bytes));
    FIRMLOG_RETURN_IF_ERROR(ReadHistory(scanner, &matcher, max_bytes, take));
    return matcher.status();
  }

  // False if the record is left for the next step. `matcher` is null if it has
  // nothing to judge, and `sifted` says that the record may pass it.
  bool Deliver(const StoredRecord& stored, Matcher* matcher, RecordTaker take,
               bool sifted = false) {
    next_lsn_ = stored.lsn;
    reached_time_ = stored.time_unix_nanos;
    past_until_ = options_.until_unix_nanos.has_value() &&
                  stored.time_unix_nanos >= *options_.until_unix_nanos;
    if (past_until_) return true;
    using enum Matcher::Verdict;
    Matcher::Verdict verdict = kFails;
    if (stored.time_unix_nanos >= min_time_ &&
        (options_.key.empty() || stored.record.key == options_.key)) {
      if (matcher == nullptr) {
        verdict = kPasses;
      } else if (sifted || matcher->MayPass(stored.record)) {
        verdict = matcher->Judge(stored);
      }
    }
    if (verdict == kPasses ? !take(stored) : verdict != kFails) return false;
    if (verdict == kPasses) --remaining_;
    ++next_lsn_;
    return true;
  }

  absl::Status Search(Scanner& scanner, size_t max_bytes, RecordTaker take) {
    const uint64_t end_lsn = std::min(end_lsn_, scanner.log().end.lsn);
    const Position from = scan_;
    const std::optional<Position> middle =
        scout_placer_.Place(archive_, scanner, from, end_lsn);
    std::optional<Scout> scout;
    if (middle.has_value()) {
      max_bytes /= 2;
      scout.emplace(archive_, scanner.log(), options_, *middle,
                    Sifter::End{.lsn = end_lsn, .time = watcher_.until},
                    max_bytes);
    }
    FIRMLOG_ASSIGN_OR_RETURN(Matcher matcher, Matcher::Of(options_, max_bytes));
    FIRMLOG_RETURN_IF_ERROR(
        SearchUpTo(middle ? middle->lsn : end_lsn, scanner, matcher, take));
    scout_placer_.Note(scan_.offset - from.offset, matcher.ShareUsed());
    if (middle && scan_.lsn == middle->lsn && scan_.offset == middle->offset) {
      TakeOver(scout->Recall(), take);
    }
    return matcher.status();
  }

  void TakeOver(const SiftedStretch& passed, RecordTaker take) {
    for (const SiftedStretch::Kept& each : passed.kept) {
      scan_ = each.position;
      if (finished() || !Deliver(passed.RecordOf(each), nullptr, take)) return;
    }
    if (!finished()) Reach(passed.end, passed.last_time);
  }

  void Reach(Position next, std::optional<int64_t> time) {
    scan_ = next;
    next_lsn_ = next.lsn;
    if (!time.has_value()) return;
    reached_time_ = time;
    past_until_ = *time >= watcher_.until;
  }

  absl::Status SearchUpTo(uint64_t end_lsn, Scanner& scanner, Matcher& matcher,
                          RecordTaker take) {
    Sifter sifter(scanner, matcher, scan_, archive_.signals().measurements);
    for (bool taken = true; taken && !finished() && scan_.lsn < end_lsn;) {
      const absl::Status status = sifter.Sift(
          {end_lsn, scan_.offset + Sifter::kStretchBytes, watcher_.until},
          [&](const StoredRecord& stored) {
            taken = remaining_ != 0 &&
                    Deliver(stored, &matcher, take, /*sifted=*/true);
            return taken;
          });
      // A read that has met its limit stays just after its last record.
      if (remaining_ == 0) break;
      Reach(sifter.next(), sifter.last_time());
      if (!status.ok() || matcher.StepIsOver()) return status;
    }
    return absl::OkStatus();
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
      taken = Deliver(frame.stored, nullptr, take);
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

  absl::Status ReadHistory(Scanner& scanner, Matcher* matcher, size_t max_bytes,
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
      if (!Deliver(frame.stored, matcher, take)) break;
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
  std::optional<int64_t> reached_time_;
  bool past_until_ = false;
  bool overdue_ = false;
  std::optional<KeyHistory> history_;
  Position scan_;
  ScoutPlacer scout_placer_;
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

// Thread-safe.
struct ReaderOpener {
  using Opened = absl::StatusOr<std::unique_ptr<Reader>>;

  Opened Open(LogRef log, const ReadOptions& options) const {
    archive.CatchUp();
    for (;;) {
      FIRMLOG_ASSIGN_OR_RETURN(const LogView view, archive.catalog().View(log));
      Scanner scanner(archive, view);
      Opened opened = options.last.has_value() && options.searches()
                          ? OpenAtLast(scanner, options)
                      : options.reverse
                          ? OpenReverseReader(archive, scanner, options, key)
                          : OpenForwards(scanner, options);
      // A trim that overtook the search need not have reached its target.
      if (!HasReason(opened.status(), Reason::kTrimmed) ||
          DetailOf(opened.status()).actual <= view.first.lsn) {
        return opened;
      }
    }
  }

  Opened OpenForwards(Scanner& scanner, const ReadOptions& options) const {
    FIRMLOG_ASSIGN_OR_RETURN(const Position start, FindStart(scanner, options));
    auto reader = std::make_unique<LogReader>(archive, scanner.log(), options,
                                              start, settled_end);
    // The index does not know which keys a gap held.
    if (key.has_value() && start.lsn >= scanner.log().gaps_end_lsn)
      reader->UseIndex(*key, history_span);
    return reader;
  }

  // For a search, which has to turn `last` into an LSN.
  Opened OpenAtLast(Scanner& scanner, ReadOptions options) const {
    const LogView& log = scanner.log();
    const uint64_t last = *std::exchange(options.last, std::nullopt);
    // The index serves only up to where the log ended when it was asked.
    const uint64_t end = key.has_value() ? key->log_end.lsn : log.end.lsn;
    if (!options.follow && options.end_lsn == 0) options.end_lsn = end;
    const ReaderFromLsn open = [*this, options, name = log.name,
                                id = log.id](uint64_t lsn) mutable {
      options.from_lsn = lsn;
      return Open({name, id}, options);
    };
    if (options.filters.empty() || last == 0) {
      return open(std::max(end - std::min(last, end), log.first.lsn));
    }
    ReadOptions backwards = options;
    backwards.limit = last;
    if (options.follow) {
      backwards.end_lsn = std::min(EndOf(log, options), end);
    }
    FIRMLOG_ASSIGN_OR_RETURN(
        auto seeker, OpenReverseReader(archive, scanner, backwards, key));
    return NewLastMatchesReader(std::move(seeker), options.end_lsn, open);
  }

  Archive& archive;
  std::optional<KeySnapshot> key;
  size_t history_span;
  SettledEnd settled_end;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Reader>> OpenLogReader(
    Archive& archive, LogRef log, const ReadOptions& options,
    const std::optional<KeySnapshot>& key, size_t history_span,
    SettledEnd settled_end) {
  if (options.reverse && options.follow) {
    return Refusal(Reason::kInvalidArgument,
                   "a read that goes in reverse cannot follow");
  }
  FIRMLOG_RETURN_IF_ERROR(Matcher::Of(options, 0).status());
  return ReaderOpener{archive, key, history_span, std::move(settled_end)}.Open(
      log, options);
}

}  // namespace firmlog::engine
