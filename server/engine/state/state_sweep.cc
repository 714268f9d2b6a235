// State: freeing, a little at a time, the rows that entries have left behind.

#include <algorithm>
#include <utility>

#include "server/engine/state/state.h"

namespace firmlog::engine {
namespace {

// In units of looking at a row, or at a page's kind.
constexpr size_t kEffortToFree = 32;
// So that keys are freed faster than they can come.
constexpr size_t kEffortForNewKey = 3 * kEffortToFree;

}  // namespace

bool State::LeavesMuchToSweep(const Log& log, size_t max_pages) const {
  return log.producers.size() > max_pages ||
         (Row(log).key_count != 0 && heap_.PagesOf(kKeyRow) > max_pages);
}

bool State::Sweep(size_t rows) {
  // Recovery may have added any number.
  const size_t new_keys = std::min<size_t>(std::exchange(keys_since_sweep_, 0),
                                           2 * kMaxBatchRecords);
  const size_t allowed = kEffortToFree * rows + kEffortForNewKey * new_keys;
  size_t effort = 0;
  while (effort < allowed && sweep_.may_go_on()) effort += SweepNextPage();
  return effort != 0;
}

size_t State::SweepNextPage() {
  const uint32_t page = sweep_.TakePage();
  const uint16_t kind = heap_.KindOf(page);
  if (kind == kFinishedRow || kind == kAttemptsRow) {
    sweep_.Charge();
    queues_.SweepPage(page);
    return 16 * kEffortToFree;
  }
  const bool producers = kind == kProducerRow && level() >= kSweepingLevel;
  if (kind != kKeyRow && !producers) return 1;
  sweep_.Charge();
  return producers ? SweepProducers(page) : SweepKeys(page);
}

size_t State::SweepProducers(uint32_t page) {
  heap_.ForEachIn(page, [this](RowRef row) {
    if (FindById(Producer(row).log_id) == nullptr) heap_.Free(row);
  });
  return kEffortToFree;
}

size_t State::SweepKeys(uint32_t page) {
  size_t effort = 0;
  uint64_t log_id = 0;
  const Log* log = nullptr;
  uint64_t floor = 0;
  heap_.ForEachIn(page, [&](RowRef row) {
    const KeyRow key = heap_.Get<KeyRow>(row);
    if (std::exchange(log_id, key.log_id) != key.log_id) {
      log = FindById(log_id);
      floor = log == nullptr ? UINT64_MAX : KeyFloor(*log);
    }
    ++effort;
    if (key.last.lsn >= floor) return;
    effort += kEffortToFree;
    keys_.Erase(row);
    if (log == nullptr) return;
    --heap_.Edit<LogRow>(log->row, 0, offsetof(LogRow, first)).key_count;
    --counts_.keys;
  });
  return effort;
}

}  // namespace firmlog::engine
