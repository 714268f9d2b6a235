#include "server/engine/archive/readable_catalog.h"

#include <algorithm>
#include <cmath>

#include "server/engine/base/errors.h"

namespace firmlog::engine {

LogView ViewOf(const pmem::StoreId& store, const LogRow& row) {
  return {row.id,
          std::string(row.name.view()),
          row.settings.Get(),
          row.first,
          row.end,
          row.last_time,
          LogSalt(store, row),
          row.gaps_end_lsn,
          row.ceilings};
}

absl::StatusOr<LogView> ReadableCatalog::View(LogRef log) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_name_.find({log.name.data(), log.name.size()});
  if (found == by_name_.end()) return MissingLog(log, 0);
  const LogView& view = found->second->view;
  if (log.id != 0 && log.id != view.id) return MissingLog(log, view.id);
  return view;
}

std::vector<LogView> ReadableCatalog::Views(
    bool (*wanted)(const LogSettings&)) const {
  std::vector<LogView> views;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [id, log] : logs_) {
      if (wanted == nullptr || wanted(log->view.settings))
        views.push_back(log->view);
    }
  }
  std::ranges::sort(views, {}, &LogView::id);
  return views;
}

size_t ReadableCatalog::IndexAt(const Log& log, uint64_t offset) {
  const auto ends_before = [offset](const std::shared_ptr<Segment>& segment) {
    return segment->buffer.end_offset() <= offset;
  };
  return std::ranges::partition_point(log.segments, ends_before) -
         log.segments.begin();
}

uint64_t ReadableCatalog::EndLsn(const Log& log, size_t index) {
  return index + 1 < log.segments.size()
             ? log.segments[index + 1]->buffer.id().first.lsn
             : log.view.end.lsn;
}

std::optional<Extent> ReadableCatalog::ExtentAt(uint64_t log_id,
                                                uint64_t offset) const {
  const std::lock_guard lock(mutex_);
  const auto found = logs_.find(log_id);
  if (found == logs_.end()) return std::nullopt;
  const Log& log = *found->second;
  const size_t index = IndexAt(log, offset);
  if (index == log.segments.size()) return std::nullopt;
  const Segment& segment = *log.segments[index];
  return Extent{segment.buffer.id(),
                {EndLsn(log, index), segment.buffer.end_offset()},
                nullptr,
                segment.copies};
}

std::vector<Extent> ReadableCatalog::Extents(const LogView& log) const {
  std::vector<Extent> extents;
  for (auto extent = ExtentAt(log.id, log.first.offset); extent.has_value();
       extent = ExtentAt(log.id, extent->end.offset)) {
    extents.push_back(*extent);
  }
  return extents;
}

size_t ReadableCatalog::CopyBuffered(const SegmentId& id, uint64_t place,
                                     std::span<char> out) const {
  const std::lock_guard lock(mutex_);
  const Segment* const found = Find(id);
  return found == nullptr ? out.size() : found->buffer.CopyBuffered(place, out);
}

std::vector<SegmentId> ReadableCatalog::LiveSegments() const {
  const std::lock_guard lock(mutex_);
  std::vector<SegmentId> ids;
  for (const auto& [id, log] : logs_) {
    for (const auto& segment : log->segments) {
      if (!segment->buffer.abandoned()) ids.push_back(segment->buffer.id());
    }
  }
  return ids;
}

uint64_t ReadableCatalog::WrittenBytes(const SegmentId& id) const {
  const std::lock_guard lock(mutex_);
  const Segment* const found = Find(id);
  return found == nullptr ? 0 : found->buffer.disk_bytes();
}

Footprint ReadableCatalog::FootprintOf(uint64_t log_id) const {
  const std::lock_guard lock(mutex_);
  const auto found = logs_.find(log_id);
  if (found == logs_.end() || found->second->segments.empty()) return {};
  const Log& log = *found->second;
  const Segment& front = *log.segments.front();
  const uint64_t begin = front.buffer.id().first.offset;
  const double trimmed =
      static_cast<double>(std::max(log.view.first.offset, begin) - begin) /
      static_cast<double>(front.buffer.stream_bytes());
  Footprint footprint = log.footprint;
  footprint.saved_bytes -=
      std::llround(trimmed * static_cast<double>(front.saved_bytes()));
  return footprint;
}

Segment* ReadableCatalog::Find(const SegmentId& id) const {
  const auto found = logs_.find(id.log_id);
  if (found == logs_.end()) return nullptr;
  const Log& log = *found->second;
  const size_t index = IndexAt(log, id.first.offset);
  if (index == log.segments.size() || log.segments[index]->buffer.id() != id) {
    return nullptr;
  }
  return log.segments[index].get();
}

}  // namespace firmlog::engine
