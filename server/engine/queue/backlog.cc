#include "server/engine/queue/backlog.h"

#include <optional>
#include <utility>

#include "pmem/check.h"
#include "server/engine/queue/dead_letter.h"
#include "server/engine/state/key_index.h"

namespace firmlog::engine {
namespace {

// Each key may have a few places, and the keys share many more.
constexpr size_t kOwnPlaces = 8;
constexpr size_t kSharesOfPlaces = 32;
constexpr size_t kMinReadBytes = 4096;
// A search gives way after this many, or it would hold up every queue's
// workers.
constexpr size_t kRecordsInSearch = 1024;
constexpr size_t kSeatsInStep = 256;

}  // namespace

template <typename Visit>
absl::Status Backlog::Walk(Scanner& scanner, Position& at, uint64_t end_lsn,
                           size_t count, size_t likely_count, Visit visit) {
  // What was trimmed was finished.
  if (at.lsn < scanner.log().first.lsn) at = scanner.log().first;
  const Position end = scanner.log().end;
  if (at.lsn >= end_lsn) return absl::OkStatus();
  const uint64_t usual_bytes =
      (end.offset - at.offset) / std::max<uint64_t>(end.lsn - at.lsn, 1);
  const uint64_t stop = at.offset + tuning_.queue_scan_bytes;
  for (size_t seen = 0; seen < count && at.lsn < end_lsn && at.offset < stop;
       ++seen) {
    const size_t expected = (seen < likely_count ? likely_count : count) - seen;
    const size_t read_ahead =
        std::min(kMinReadBytes + expected * usual_bytes, stop - at.offset);
    const uint64_t next = std::min(image_.NextUnfinished(at.lsn), end_lsn);
    std::optional<Frame> frame;
    if (next - at.lsn < FinishedRow::kSpan) {
      FIRMLOG_ASSIGN_OR_RETURN(frame, scanner.TryFrame(at, read_ahead));
    }
    if (frame.has_value()) {
      const Position position = std::exchange(at, frame->next);
      if (next == position.lsn && !found_early_.contains(next) &&
          !visit(position, *frame))
        break;
    } else if (next != at.lsn) {
      FIRMLOG_ASSIGN_OR_RETURN(at, scanner.SeekLsn(next));
    } else {
      return scanner.FrameAt(at).status();  // It says what is wrong.
    }
  }
  return absl::OkStatus();
}

Backlog::Found::Kind Backlog::KindOf(const Scanner& scanner,
                                     const Frame& frame) const {
  if (frame.lost()) return Found::kLost;
  return IsForAnotherQueue(frame.stored.record, scanner.log().salt, queue_id_)
             ? Found::kForAnotherQueue
             : Found::kWork;
}

Backlog::Key& Backlog::KeyOf(std::string_view whole) {
  const KeyIndex::Key shortened(0, whole);
  const std::string_view bytes = shortened.bytes;
  const auto known = keys_.find({bytes.data(), bytes.size()});
  if (known != keys_.end()) return *known->second;
  auto fresh = std::make_unique<Key>(Key{std::string(bytes)});
  const absl::string_view name = fresh->bytes;
  return *keys_.emplace(name, std::move(fresh)).first->second;
}

absl::Status Backlog::Seat(Scanner& scanner, std::vector<Found>& found) {
  Position next;
  for (size_t count = 0; seating() && count < kSeatsInStep;
       ++count, ++seated_) {
    const uint64_t lsn = image_.leased()[seated_];
    const absl::StatusOr<Position> sought =
        next.lsn == lsn ? next : scanner.SeekLsn(lsn);
    const Position at = sought.value_or(Position{});
    absl::StatusOr<std::optional<Frame>> read = std::nullopt;
    if (at.lsn == lsn) read = scanner.TryFrame(at, kMinReadBytes);
    const absl::Status& status = sought.ok() ? read.status() : sought.status();
    if (order_by_key_ && absl::IsUnavailable(status)) return status;
    // One that it cannot read otherwise is left for Advance() to report.
    const std::optional<Frame> frame = read.value_or(std::nullopt);
    if (!frame.has_value() || frame->lost()) continue;
    next = frame->next;
    const std::string_view bytes = frame->stored.record.key;
    Key* const key = order_by_key_ && !bytes.empty() ? &KeyOf(bytes) : nullptr;
    if (key != nullptr && std::exchange(key->has_head, true)) continue;
    found.push_back({at, key});
    found_early_.insert(lsn);
  }
  return absl::OkStatus();
}

absl::Status Backlog::Advance(Scanner& scanner, size_t wanted,
                              std::vector<Found>& found) {
  const LogView& log = scanner.log();
  if (frontier_.lsn == 0) {
    FIRMLOG_ASSIGN_OR_RETURN(frontier_, scanner.SeekLsn(image_.floor()));
  }
  const size_t enough = found.size() + wanted;
  const auto take = [&](Position position, const Frame& frame) {
    const std::string_view bytes = frame.stored.record.key;
    const Found::Kind kind = KindOf(scanner, frame);
    if (kind != Found::kWork || !order_by_key_ || bytes.empty()) {
      found.push_back({position, nullptr, kind});
      return found.size() < enough;
    }
    Key& key = KeyOf(bytes);
    if (key.resume.lsn == 0 && !Place(key, position, found))
      overflowed_.push_back(&key);
    return found.size() < enough;
  };
  return Walk(scanner, frontier_, log.end.lsn,
              std::max(wanted, kRecordsInSearch), wanted, take);
}

bool Backlog::Place(Key& key, Position position, std::vector<Found>& found) {
  if (!std::exchange(key.has_head, true)) {
    starving_ -= key.resume.lsn != 0 ? 1 : 0;
    found.push_back({position, &key});
    return true;
  }
  const size_t most = tuning_.queue_key_places;
  const size_t shared = kSharesOfPlaces * most;
  const size_t share = waiting_ < shared ? shared / keys_.size() : 0;
  if (key.waiting.size() >= std::min(most, std::max(share, kOwnPlaces))) {
    key.resume = position;
    return false;
  }
  key.waiting.push_back(position);
  ++waiting_;
  return true;
}

// One pass serves every key that resumes within it.
absl::Status Backlog::Refill(Scanner& scanner, std::vector<Found>& found) {
  Position at = frontier_;
  for (const Key* const key : overflowed_) {
    if (!key->has_head && key->resume.lsn < at.lsn) at = key->resume;
  }
  const uint64_t start = at.lsn;
  const uint64_t pass = ++passes_;
  const auto is_served = [&](const Key& key, uint64_t lsn) {
    return key.resume.lsn >= start && key.resume.lsn <= lsn &&
           key.full_in_pass != pass;
  };
  const auto take = [&](Position position, const Frame& frame) {
    const KeyIndex::Key shortened(0, frame.stored.record.key);
    const auto known =
        keys_.find({shortened.bytes.data(), shortened.bytes.size()});
    if (known == keys_.end()) return true;
    Key& key = *known->second;
    if (is_served(key, position.lsn) &&
        KindOf(scanner, frame) == Found::kWork &&
        !Place(key, position, found)) {
      key.full_in_pass = pass;
    }
    return true;
  };
  const size_t count = std::max(overflowed_.size(), kRecordsInSearch);
  const absl::Status status =
      Walk(scanner, at, frontier_.lsn, count, count, take);
  std::erase_if(overflowed_, [&](Key* key) {
    if (!is_served(*key, at.lsn)) return false;
    key->resume = at;
    if (at.lsn < frontier_.lsn) return false;
    key->resume = {};
    if (key->has_head) return true;
    --starving_;
    Forget(*key);
    return true;
  });
  return status;
}

void Backlog::Finished(Key& key, std::vector<Found>& found) {
  if (!key.waiting.empty()) {
    found.push_back({key.waiting.front(), &key});
    key.waiting.erase(key.waiting.begin());
    --waiting_;
    if (key.waiting.capacity() > 4 * std::max(key.waiting.size(), kOwnPlaces))
      key.waiting.shrink_to_fit();
  } else if (key.resume.lsn != 0) {
    key.has_head = false;
    ++starving_;
  } else {
    Forget(key);
  }
}

void Backlog::Forget(const Key& key) { keys_.erase(keys_.find(key.bytes)); }

}  // namespace firmlog::engine
