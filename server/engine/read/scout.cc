#include "server/engine/read/scout.h"

#include <algorithm>
#include <utility>

#include "common/long_waits.h"
#include "server/engine/match/matcher.h"

namespace firmlog::engine {
namespace {

// A search that falls short of its scout wastes the scout's work.
constexpr double kShareOfStepToPlan = 0.7;
constexpr double kLeastShareToTrust = 0.1;

}  // namespace

Scout::Scout(Archive& archive, const LogView& log, const ReadOptions& options,
             Position start, Sifter::End end, size_t max_bytes) {
  const auto look = [=, this, &archive, &log, &options]() mutable {
    const NoLongWaits impatient;
    SiftedStretch found{.start = start, .end = start};
    absl::StatusOr<Matcher> matcher =
        Matcher::Of(options, max_bytes, Regex::Copy::kSpare);
    if (!matcher.ok()) return found;
    Scanner scanner(archive, log);
    Sifter sifter(scanner, *matcher, start, archive.signals().measurements);
    const auto keep = [&](const StoredRecord& stored) {
      const Matcher::Verdict verdict = matcher->Judge(stored);
      if (verdict == Matcher::Verdict::kPasses)
        found.Add(sifter.next(), stored);
      return verdict != Matcher::Verdict::kLeftForLater;
    };
    for (bool goes_on = true; goes_on && !recalled_.load();) {
      end.offset = found.end.offset + Sifter::kStretchBytes;
      goes_on = sifter.Sift(end, keep).ok() &&
                sifter.next().offset >= end.offset && !matcher->StepIsOver();
      found.end = sifter.next();
    }
    found.last_time = sifter.last_time();
    return found;
  };
  // If no thread can be had, it runs once it is recalled, and finds nothing.
  found_ = std::async(std::launch::async | std::launch::deferred, look);
}

SiftedStretch Scout::Recall() {
  recalled_.store(true);
  return found_.get();
}

std::optional<Position> ScoutPlacer::Place(Archive& archive, Scanner& scanner,
                                           Position from, uint64_t end_lsn) {
  const Signals& signals = archive.signals();
  const uint64_t barriers = signals.measurements.barriers.get();
  const bool is_quiet = std::exchange(seen_barriers_, barriers) == barriers;
  const LogView& log = scanner.log();
  const uint64_t offset = from.offset + lead_bytes_;
  if (!is_quiet || !signals.has_threads.load() ||
      lead_bytes_ < Sifter::kStretchBytes ||
      offset + Sifter::kStretchBytes > log.end.offset) {
    return std::nullopt;
  }
  const auto extent = archive.catalog().ExtentAt(log.id, offset);
  if (!extent.has_value() || !extent->copies.is_local()) return std::nullopt;
  const Position start = scanner.SeekNear(offset).value_or(from);
  if (start.lsn <= from.lsn || start.lsn >= end_lsn) return std::nullopt;
  return start;
}

void ScoutPlacer::Note(uint64_t bytes, double share) {
  lead_bytes_ =
      static_cast<uint64_t>(static_cast<double>(bytes) * kShareOfStepToPlan /
                            std::max(share, kLeastShareToTrust));
}

}  // namespace firmlog::engine
