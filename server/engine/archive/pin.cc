#include "server/engine/archive/pin.h"

#include <algorithm>
#include <mutex>
#include <utility>

namespace firmlog::engine {

Pin::Pin(Catalog& catalog) : catalog_(catalog) {
  const std::lock_guard lock(catalog_.mutex_);
  for (const auto& [id, log] : catalog_.logs_) {
    for (const auto& segment : log->segments)
      Catalog::AddToPin(segment, segments_);
  }
  catalog_.open_pins_.push_back(&segments_);
  ++catalog_.pin_count_;
}

Pin::~Pin() {
  const std::lock_guard lock(catalog_.mutex_);
  std::erase(catalog_.open_pins_, &segments_);
  for (const auto& segment : segments_) --segment->pins;
  --catalog_.pin_count_;
}

std::vector<Extent> Pin::Narrow(const std::map<uint64_t, LogView>& logs) {
  const std::lock_guard lock(catalog_.mutex_);
  std::erase(catalog_.open_pins_, &segments_);
  std::erase_if(segments_, [&logs](const std::shared_ptr<Segment>& segment) {
    const SegmentBuffer& buffer = segment->buffer;
    const auto log = logs.find(buffer.id().log_id);
    const bool needed =
        log != logs.end() &&
        std::max(buffer.id().first.offset, log->second.first.offset) <
            std::min(buffer.end_offset(), log->second.end.offset);
    if (!needed) --segment->pins;
    return !needed;
  });
  std::ranges::sort(segments_, {}, [](const std::shared_ptr<Segment>& segment) {
    return std::pair(segment->buffer.id().log_id, segment->buffer.end_offset());
  });
  std::vector<Extent> extents;
  for (const auto& segment : segments_) {
    const SegmentId& id = segment->buffer.id();
    if (!extents.empty() && extents.back().segment.log_id == id.log_id) {
      extents.back().end = id.first;
    }
    extents.push_back({id, logs.at(id.log_id).end, nullptr, segment->copies});
  }
  return extents;
}

size_t Pin::CopyBuffered(uint64_t place, std::span<char> out) const {
  const std::lock_guard lock(catalog_.mutex_);
  return segments_.front()->buffer.CopyBuffered(place, out);
}

bool Pin::Kept(uint64_t place) const {
  const std::lock_guard lock(catalog_.mutex_);
  return segments_.front()->reclaimed_place <= place;
}

void Pin::DropFront() {
  const std::lock_guard lock(catalog_.mutex_);
  --segments_.front()->pins;
  segments_.pop_front();
}

}  // namespace firmlog::engine
