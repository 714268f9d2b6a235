#include "server/engine/archive/write_buffers.h"

#include <algorithm>

namespace firmlog::engine {
namespace {

constexpr size_t kMaxTailCheckpoints = 64;

}  // namespace

size_t WriteBuffers::buffered_bytes() const {
  const std::lock_guard lock(mutex_);
  return buffered_bytes_;
}

bool WriteBuffers::has_full_buffer() const {
  const std::lock_guard lock(mutex_);
  return has_full_buffer_;
}

std::vector<Chore> WriteBuffers::TakeChores(bool all) {
  const std::lock_guard lock(mutex_);
  std::vector<Chore> chores;
  if (!all && !has_full_buffer_ && !may_have_urgent_) return chores;
  has_full_buffer_ = may_have_urgent_ = false;
  std::erase_if(touched_, [&](const std::shared_ptr<Segment>& segment) {
    SegmentBuffer& buffer = segment->buffer;
    Chore chore{.segment = buffer.id(),
                .salt = buffer.salt(),
                .is_final = segment->copies.is_final(),
                .place = buffer.disk_bytes()};
    // Appends matter more than a snapshot, which can be taken again.
    const bool pinned = segment->pins != 0 && !signals_.health.disk_full();
    if (segment->dropped && !pinned) {
      segment->reclaimed_place = UINT64_MAX;
      buffered_bytes_ -= buffer.buffered_bytes();
      chore.remove = true;
      chores.push_back(std::move(chore));
      return true;
    }
    const bool busy = buffer.buffered_bytes() >= tuning_.archive_write_bytes;
    const bool trimmed = segment->dropped || segment->trimmed_place != 0;
    // A pin or a full disk may put it off.
    may_have_urgent_ |= busy || trimmed;
    if (buffer.abandoned()) {
      segment->touched = segment->dropped;
      return !segment->touched;
    }
    if (!pinned) chore.trimmed_place = segment->trimmed_place;
    segment->reclaimed_place =
        std::max(segment->reclaimed_place, chore.trimmed_place);
    if (!all && !busy && chore.trimmed_place == 0) return false;
    chore.bytes = buffer.BeginWrite(all ? std::string()
                                        : std::exchange(spare_buffer_, {}));
    if (chore.bytes.empty() && chore.trimmed_place == 0) {
      buffer.EndWrite();  // Frees an idle log's buffer.
      segment->touched = trimmed;
      return !segment->touched;
    }
    segment->carried_bytes +=
        std::max(chore.bytes.size(), tuning_.tail_bytes / kMaxTailCheckpoints);
    chore.may_wait = !trimmed && segment->may_have_tail &&
                     segment->carried_bytes <= tuning_.tail_bytes;
    chore.written = segment;
    chores.push_back(std::move(chore));
    return false;
  });
  std::ranges::stable_partition(chores, &Chore::remove);
  return chores;
}

void WriteBuffers::FinishWrite(const Chore& chore) {
  const std::lock_guard lock(mutex_);
  Segment& segment = *chore.written;
  if (segment.trimmed_place == chore.trimmed_place) segment.trimmed_place = 0;
  segment.carried_bytes = 0;
  buffered_bytes_ -= chore.bytes.size();
  std::string emptied = segment.buffer.EndWrite();
  if (chore.bytes.size() < tuning_.archive_write_bytes) {
    // Such writes are of all logs at once, which bounds what they keep.
    segment.buffer.ExchangeIdle(emptied);
    may_have_idle_ = true;
  } else if (emptied.capacity() <= 4 * tuning_.archive_write_bytes) {
    spare_buffer_.swap(emptied);
  }
}

void WriteBuffers::FreeIdle() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(may_have_idle_, false)) return;
  for (const auto& segment : touched_) {
    std::string none;
    segment->buffer.ExchangeIdle(none);
  }
}

void WriteBuffers::AbandonDropped(const SegmentId& id) {
  for (const auto& segment : touched_) {
    if (segment->buffer.id() != id) continue;
    Discount(segment->buffer);
    segment->buffer.Abandon();
  }
}

}  // namespace firmlog::engine
