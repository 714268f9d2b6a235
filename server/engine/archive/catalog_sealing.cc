// Catalog: sealing segments, and keeping track of their forms.

#include <algorithm>
#include <chrono>
#include <utility>

#include "server/engine/archive/catalog.h"

namespace firmlog::engine {

bool Catalog::IsSealDue(int64_t last_time, int64_t time, uint64_t bytes) const {
  const auto seconds = [](int64_t nanos) {
    return std::chrono::duration_cast<std::chrono::seconds>(
        std::chrono::nanoseconds(nanos));
  };
  // This spares most appends the divisions.
  if (seconds(time) == seconds(last_time)) return false;
  return std::ranges::any_of(seal_rules_, [&](const SealRule& rule) {
    return bytes >= rule.min_bytes &&
           seconds(time) / rule.period > seconds(last_time) / rule.period;
  });
}

void Catalog::Seal(const std::shared_ptr<Segment>& segment) {
  if (std::exchange(segment->sealed, true)) return;
  newly_sealed_.push_back(segment->buffer.id());
}

void Catalog::SealBy(int64_t time) {
  const std::lock_guard lock(mutex_);
  if (!IsSealDue(std::exchange(sealed_by_, time), time, UINT64_MAX)) return;
  for (const auto& [id, log] : logs_) {
    if (!log->segments.empty() &&
        IsSealDue(log->view.last_time, time,
                  log->segments.back()->buffer.stream_bytes())) {
      Seal(log->segments.back());
    }
  }
}

std::vector<SegmentId> Catalog::TakeSealed(bool hurry) {
  const std::lock_guard lock(mutex_);
  for (const SegmentId& id : newly_sealed_) {
    if (Segment* const segment = Find(id)) segment->may_have_tail = !hurry;
  }
  return std::exchange(newly_sealed_, {});
}

std::optional<Catalog::Sealed> Catalog::FindSealed(const SegmentId& id) const {
  const std::lock_guard lock(mutex_);
  const Segment* const segment = Find(id);
  if (segment == nullptr || segment->buffer.abandoned()) return std::nullopt;
  const Log& log = *logs_.at(id.log_id);
  const Position end{EndLsn(log, IndexAt(log, id.first.offset)),
                     segment->buffer.end_offset()};
  return Sealed{log.view,
                {id, end, nullptr, segment->copies},
                segment->buffer.buffered_bytes() == 0,
                segment->checkpointed,
                segment->pins != 0};
}

void Catalog::SetCopies(const SegmentId& id, const Copies& copies) {
  const std::lock_guard lock(mutex_);
  Segment* const segment = Find(id);
  if (segment == nullptr) return;
  Log& log = *logs_.at(id.log_id);
  Account(log, *segment, -1);
  segment->copies = copies;
  Account(log, *segment, 1);
  // The new file may have what was trimmed while it was made.
  if (segment == log.segments.front().get()) Reclaim(log);
}

void Catalog::Account(Log& log, const Segment& segment, int sign) {
  log.footprint.saved_bytes += sign * segment.saved_bytes();
  log.footprint.object_bytes += sign * segment.copies.object_bytes;
}

LineageEntry Catalog::lineage() const {
  const std::lock_guard lock(mutex_);
  return lineage_;
}

void Catalog::SetLineage(const LineageEntry& lineage) {
  const std::lock_guard lock(mutex_);
  lineage_ = lineage;
}

}  // namespace firmlog::engine
