#include "server/engine/read/reverse_reader.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "firmlog/error.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"
#include "server/engine/match/matcher.h"
#include "server/engine/read/sifter.h"

namespace firmlog::engine {
namespace {

// Frames can only be found going forwards. So it sifts the stretch before those
// that it has done, and judges what that leaves, newest first.
class ReverseReader final : public Reader {
 public:
  ReverseReader(Archive& archive, const LogView& log, ReadOptions options,
                Position end, std::optional<KeyLink> link)
      : archive_(archive),
        name_(log.name),
        log_id_(log.id),
        options_(std::move(options)),
        min_time_(EarliestTimeOf(options_)),
        remaining_(options_.limit == 0 ? UINT64_MAX : options_.limit),
        end_(end),
        link_(link) {}

  uint64_t log_id() const override { return log_id_; }
  uint64_t next_lsn() const override { return options_.from_lsn; }
  uint64_t end_lsn() const override { return end_.lsn; }

  absl::StatusOr<ReadProgress> Offer(size_t max_bytes,
                                     RecordTaker take) override {
    FIRMLOG_ASSIGN_OR_RETURN(LogView view,
                             archive_.catalog().View({name_, log_id_}));
    Scanner scanner(archive_, std::move(view));
    const LogView& log = scanner.log();
    FIRMLOG_ASSIGN_OR_RETURN(Matcher matcher, Matcher::Of(options_, max_bytes));
    const uint64_t before = end_.lsn;
    absl::Status status;
    for (refused_ = false; status.ok() && !finished() && !refused_;) {
      if (end_.lsn <= log.first.lsn) {
        at_start_ = options_.from_lsn == 0;
        if (!at_start_) status = Trimmed(name_, next_lsn(), log.first.lsn);
        break;
      }
      status = link_.has_value()
                   ? FollowLink(scanner, matcher, take)
                   : ReadStretch(scanner, matcher, max_bytes, take);
      // The next step sees what a trim that overtook this one has left.
      if (HasReason(status, Reason::kTrimmed)) {
        status = absl::OkStatus();
        break;
      }
      if (matcher.StepIsOver()) break;
    }
    status.Update(matcher.status());
    // After some progress, the failure is left for the next call to meet.
    if (!status.ok() && end_.lsn == before) return status;
    return ReadProgress{.finished = finished(),
                        .first_lsn = log.first.lsn,
                        .next_lsn = log.end.lsn,
                        .reached_time = reached_time_,
                        .scanned_records = before - end_.lsn};
  }

  bool Watch(std::function<void()> /*wake*/) override { return false; }
  bool Unwatch() override { return true; }

 private:
  bool finished() const {
    return at_start_ || remaining_ == 0 || end_.lsn <= options_.from_lsn;
  }

  // Notes that nothing from `lsn` on is left to give.
  void Pass(uint64_t lsn, std::optional<int64_t> time) {
    end_.lsn = std::min(end_.lsn, std::max(lsn, options_.from_lsn));
    if (!time.has_value()) return;
    reached_time_ = time;
    at_start_ |= *time < min_time_;
  }

  // For a record that may pass. False if the step is to end.
  bool Deliver(const StoredRecord& stored, Matcher& matcher, RecordTaker take) {
    Pass(stored.lsn + 1, stored.time_unix_nanos);
    if (finished()) return false;
    const Matcher::Verdict verdict = matcher.Judge(stored);
    const bool passes = verdict == Matcher::Verdict::kPasses;
    refused_ = passes ? !take(stored) : verdict != Matcher::Verdict::kFails;
    if (refused_) return false;
    if (passes) --remaining_;
    end_.lsn = stored.lsn;
    return !finished();
  }

  absl::Status FollowLink(Scanner& scanner, Matcher& matcher,
                          RecordTaker take) {
    const LogView& log = scanner.log();
    const uint64_t start = std::max(log.first.lsn, options_.from_lsn);
    // The index does not know which keys a gap held.
    if (std::max(link_->lsn, start) < log.gaps_end_lsn) {
      link_.reset();
      return absl::OkStatus();
    }
    if (link_->lsn < start) {
      Pass(start, std::nullopt);
      return absl::OkStatus();
    }
    const absl::StatusOr<Frame> frame = scanner.FrameAt(*link_);
    if (HasReason(frame.status(), Reason::kCorrupt)) {
      // The chain is broken, so only a scan finds the records before.
      link_.reset();
      return absl::OkStatus();
    }
    FIRMLOG_RETURN_IF_ERROR(frame.status());
    if (link_->lsn < end_.lsn) {
      if (matcher.MayPass(frame->stored.record) &&
          !Deliver(frame->stored, matcher, take)) {
        return absl::OkStatus();
      }
      Pass(link_->lsn, frame->stored.time_unix_nanos);
      end_.offset = link_->offset;
    }
    link_ = frame->link;
    return absl::OkStatus();
  }

  absl::Status ReadStretch(Scanner& scanner, Matcher& matcher, size_t max_bytes,
                           RecordTaker take) {
    FIRMLOG_ASSIGN_OR_RETURN(const SiftedStretch stretch,
                             SiftStretch(scanner, matcher, max_bytes));
    for (const auto& each : std::views::reverse(stretch.kept)) {
      if (!Deliver(stretch.RecordOf(each), matcher, take)) {
        return absl::OkStatus();
      }
    }
    Pass(stretch.start.lsn, stretch.first_time);
    end_.offset = stretch.start.offset;
    return absl::OkStatus();
  }

  // Damage cuts the stretch short, and is a failure once nothing else is left.
  absl::StatusOr<SiftedStretch> SiftStretch(Scanner& scanner,
                                            const Matcher& matcher,
                                            size_t max_bytes) {
    const uint64_t size = std::min(max_bytes, Sifter::kStretchBytes);
    uint64_t offset = end_.offset - std::min(end_.offset, size);
    // The file before may be in a bucket, and the read may never need it.
    if (const auto extent =
            archive_.catalog().ExtentAt(log_id_, end_.offset - 1);
        extent.has_value() && extent->segment.first.offset < end_.offset) {
      offset = std::max(offset, extent->segment.first.offset);
    }
    absl::StatusOr<Position> start = scanner.SeekNear(offset);
    for (;;) {
      if (start.ok() && start->lsn >= end_.lsn) {
        start = scanner.SeekLsn(end_.lsn - 1);
      }
      absl::StatusOr<SiftedStretch> stretch =
          start.ok() ? SiftFrom(*start, scanner, matcher) : start.status();
      if (!HasReason(stretch.status(), Reason::kCorrupt)) return stretch;
      const ErrorDetail damage = DetailOf(stretch.status());
      if (damage.actual < end_.lsn && damage.actual_end >= end_.lsn) {
        return stretch;
      }
      start = scanner.SeekLsn(std::min(damage.actual_end, end_.lsn - 1));
    }
  }

  absl::StatusOr<SiftedStretch> SiftFrom(Position start, Scanner& scanner,
                                         const Matcher& matcher) const {
    SiftedStretch stretch{.start = start};
    Sifter sifter(scanner, matcher, start, archive_.signals().measurements);
    FIRMLOG_RETURN_IF_ERROR(
        sifter.Sift({.lsn = end_.lsn}, [&](const StoredRecord& stored) {
          stretch.Add(sifter.next(), stored);
          return true;
        }));
    stretch.first_time = sifter.first_time();
    return stretch;
  }

  Archive& archive_;
  const std::string name_;
  const uint64_t log_id_;
  const ReadOptions options_;
  const int64_t min_time_;
  uint64_t remaining_;
  // What is left to read lies before both. Only the LSN is exact.
  Position end_;
  std::optional<KeyLink> link_;  // The next to follow, while the index serves.
  std::optional<int64_t> reached_time_;
  bool at_start_ = false;
  bool refused_ = false;  // This step has had to leave a record for the next.
};

}  // namespace

absl::StatusOr<std::unique_ptr<Reader>> OpenReverseReader(
    Archive& archive, Scanner& scanner, const ReadOptions& options,
    const std::optional<KeySnapshot>& key) {
  const LogView& log = scanner.log();
  if (const uint64_t lsn = std::max(options.from_lsn, options.end_lsn);
      lsn > log.end.lsn) {
    return PastTheEnd(log.name, lsn, log.end.lsn);
  }
  uint64_t end_lsn = options.end_lsn;
  if (end_lsn == 0) end_lsn = key ? key->log_end.lsn : log.end.lsn;
  absl::StatusOr<Position> end = log.end;
  if (options.until_unix_nanos)
    end = scanner.SeekTime(*options.until_unix_nanos);
  // Damage around the time is no concern of a read that ends before it.
  if (end.ok() ? end->lsn > end_lsn
               : HasReason(end.status(), Reason::kCorrupt) &&
                     DetailOf(end.status()).actual >= end_lsn) {
    end = scanner.SeekLsn(end_lsn);
  }
  FIRMLOG_RETURN_IF_ERROR(end.status());
  end->lsn = std::min(end->lsn, end_lsn);
  std::optional<KeyLink> link;
  if (key && end->lsn <= key->log_end.lsn) link = key->last;
  return std::make_unique<ReverseReader>(archive, log, options, *end, link);
}

}  // namespace firmlog::engine
