#include "server/engine/queue/queue_image.h"

#include <algorithm>
#include <utility>

namespace firmlog::engine {
namespace {

constexpr size_t kRowsPerTurn = 2048;

}  // namespace

bool QueueImage::CopySome(const State& state, const QueueTable::Queue& queue) {
  floor_ = state.queues().Floor(queue);
  passed_below_ = state.queues().Row(queue).floor;
  size_t rows = 0;
  for (auto next = queue.finished.lower_bound(
           finished_.empty() ? 0 : finished_.back().end);
       next != queue.finished.end(); ++next) {
    if (++rows > kRowsPerTurn) return false;
    finished_.push_back(state.heap().Get<FinishedRow>(next->second));
  }
  for (auto next = queue.attempts.upper_bound(last_noted_);
       next != queue.attempts.end(); ++next) {
    if (++rows > kRowsPerTurn) return false;
    last_noted_ = next->first;
    const AttemptsRow& row = state.heap().Get<AttemptsRow>(next->second);
    if (row.fields.standing == Standing::kLeased)
      leased_.push_back(last_noted_);
    attempts_.emplace(last_noted_, row.Get());
  }
  end_ = std::max({passed_below_, last_noted_ + 1,
                   finished_.empty() ? 0 : finished_.back().end});
  return true;
}

uint64_t QueueImage::NextUnfinished(uint64_t lsn) const {
  if (lsn >= end_) return lsn;
  uint64_t next = std::max(lsn, passed_below_);
  for (auto row =
           std::ranges::upper_bound(finished_, next, {}, &FinishedRow::end);
       row != finished_.end() && row->begin <= next; ++row) {
    next = row->NextUnfinished(next);
  }
  const auto noted = attempts_.lower_bound(lsn);
  return noted == attempts_.end() ? next : std::min(next, noted->first);
}

std::optional<Attempts> QueueImage::TakeAttempts(uint64_t lsn) {
  if (lsn > last_noted_) return std::nullopt;
  auto taken = attempts_.extract(lsn);
  if (taken.empty()) return std::nullopt;
  return std::move(taken.mapped());
}

}  // namespace firmlog::engine
