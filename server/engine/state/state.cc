#include "server/engine/state/state.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "pmem/prefetch.h"
#include "server/engine/base/errors.h"
#include "server/engine/state/row_checks.h"

namespace firmlog::engine {

State::State(std::vector<std::unique_ptr<pmem::Page>> pages, Counters counters)
    : heap_(std::move(pages)),
      keys_(heap_),
      clients_(heap_),
      queues_(heap_),
      notes_(heap_),
      counters_(counters) {
  heap_.ForEach(kLogRow, [this](RowRef row) { AddLog(row); });
  bool has_dead_rows = keys_.size() != counts_.keys || queues_.had_dead_rows();
  heap_.ForEach(kProducerRow, [&](RowRef row) {
    const auto log = by_id_.find(Producer(row).log_id);
    if (log != by_id_.end()) return AddProducer(*log->second, row);
    has_dead_rows = true;
  });
  heap_.ForEach(kCursorRow, [this](RowRef row) {
    const CursorRow& cursor = Cursor(row);
    by_id_.at(cursor.log_id)->cursors.emplace(cursor.name.view(), row);
    ++counts_.cursors;
  });
  for (const auto& [id, queue] : queues_.all()) {
    const QueueRow& row = queues_.Row(queue);
    by_id_.at(row.log_id)->queues.emplace(row.name.view(), id);
  }
  heap_.ForEach(kKeyFloorRow, [this](RowRef row) {
    by_id_.at(heap_.Get<KeyFloorRow>(row).log_id)->key_floor = row;
  });
  heap_.ForEach(kLeadRow, [this](RowRef row) {
    by_id_.at(heap_.Get<LeadRow>(row).log_id)->lead = row;
  });
  heap_.ForEach(kEpochsRow, [this](RowRef row) { epochs_row_ = row; });
  heap_.ForEach(kLineageRow, [this](RowRef row) { lineage_row_ = row; });
  heap_.ForEach(kLevelRow, [this](RowRef row) {
    level_row_ = row;
    level_ = heap_.Get<LevelRow>(row).level;
  });
  last_epoch_ = Epochs().back().epoch;
  for (const auto& [name, log] : logs_) {
    has_dead_rows |= KeyFloor(log) != 0;
    log.last_append_shared = level() >= kAtomicLevel;
  }
  if (has_dead_rows) sweep_.AddAll(heap_.page_count());
}

absl::StatusOr<std::unique_ptr<State>> State::Load(
    std::vector<std::unique_ptr<pmem::Page>> pages, Counters counters,
    std::string_view source) {
  if (!RowsAreConsistent(pages, counters)) {
    return absl::DataLossError(
        absl::StrFormat("corrupt: the state in %s contradicts itself", source));
  }
  return std::unique_ptr<State>(new State(std::move(pages), counters));
}

std::vector<EpochStart> State::Epochs() const {
  if (epochs_row_ == 0) return {{.epoch = 1, .sequence = 1}};
  const EpochsRow& row = heap_.Get<EpochsRow>(epochs_row_);
  return {row.starts.begin(), row.starts.begin() + row.count};
}

void State::ChangeEpoch(EpochStart next) {
  std::vector<EpochStart> epochs = Epochs();
  // A leader may have made no entry.
  if (epochs.size() > 1 && epochs.back().sequence >= next.sequence) {
    epochs.pop_back();
  }
  if (epochs.back().epoch != next.epoch) epochs.push_back(next);
  if (epochs_row_ == 0) {
    epochs_row_ = heap_.Allocate(kEpochsRow, sizeof(EpochsRow));
  }
  EpochsRow& row = heap_.Edit<EpochsRow>(epochs_row_);
  if (epochs.size() > row.starts.size()) epochs.erase(epochs.begin());
  row.count = epochs.size();
  std::ranges::copy(epochs, row.starts.begin());
  last_epoch_ = next.epoch;
}

void State::AddLog(RowRef row) {
  const LogRow& stored = heap_.Get<LogRow>(row);
  auto& [name, log] = *logs_.emplace(stored.name.view(), Log{.row = row}).first;
  by_name_.emplace(name, &log);
  by_id_.emplace(stored.id, &log);
  counts_.keys += stored.key_count;
}

absl::StatusOr<const State::Log*> State::Find(LogRef log) const {
  const Log* const found = FindByName(log.name);
  if (found == nullptr) return MissingLog(log, 0);
  if (log.id != 0 && log.id != Row(*found).id) {
    return MissingLog(log, Row(*found).id);
  }
  return found;
}

const State::Log* State::FindById(uint64_t id) const {
  const auto found = by_id_.find(id);
  return found == by_id_.end() ? nullptr : found->second;
}

void State::PrefetchRows(uint64_t id) const {
  const Log* const log = FindById(id);
  if (log == nullptr) return;
  pmem::PrefetchForRead(heap_.Bytes(log->row), offsetof(LogRow, name));
  if (log->last_producer == 0) return;
  const char* const producer = heap_.Bytes(log->last_producer);
  pmem::PrefetchForRead(producer, 2 * pmem::kLineBytes);
  pmem::PrefetchForRead(producer + offsetof(ProducerRow, name),
                        2 * pmem::kLineBytes);
}

const CursorRow* State::FindCursor(const Log& log,
                                   std::string_view name) const {
  const auto found = log.cursors.find(name);
  return found == log.cursors.end() ? nullptr : &Cursor(found->second);
}

std::optional<State::Hold> State::Holder(const Log& log) const {
  std::optional<Hold> holder;
  const auto consider = [&holder](const Hold& hold) {
    if (!holder || hold.lsn < holder->lsn) holder = hold;
  };
  for (const auto& [name, row] : log.cursors) {
    if (Cursor(row).holds != 0) consider({Cursor(row).next_lsn, name});
  }
  for (const auto& [name, id] : log.queues) {
    consider({queues_.Floor(*queues_.Find(id)), name, /*is_queue=*/true});
  }
  return holder;
}

absl::StatusOr<const QueueTable::Queue*> State::FindQueue(
    const Log& log, std::string_view name) const {
  const auto found = log.queues.find(name);
  if (found == log.queues.end())
    return MissingQueue(Row(log).name.view(), name);
  return queues_.Find(found->second);
}

absl::Status State::NoRoomError() const {
  if (heap_.limited_by_reach()) {
    return Refusal(Reason::kLimitReached,
                   "keys, producers, cursors, queues and logs take all the 28 "
                   "GiB that a store may have of them: delete some");
  }
  return Refusal(
      Reason::kDiskFull,
      "the journal's disk has no room for more keys, producers, "
      "cursors, queues or logs: free some space there, or delete some");
}

bool State::HasExpired(RowRef producer, int64_t cutoff) const {
  const ProducerRow& row = Producer(producer);
  const Log* const log = FindById(row.log_id);
  return log != nullptr && row.temporary() &&
         Row(*log).TimeOf(row.Batch(0)) < cutoff;
}

uint64_t State::WritersLead(const Log& log) const {
  if (Row(log).ceilings.list[0].end_lsn > Row(log).first.lsn) return UINT64_MAX;
  return log.lead == 0 ? 0 : heap_.Get<LeadRow>(log.lead).nanos;
}

uint64_t State::KeyFloor(const Log& log) const {
  if (Row(log).settings.forget_keys != 0) return Row(log).first.lsn;
  return log.key_floor == 0 ? 0 : heap_.Get<KeyFloorRow>(log.key_floor).lsn;
}

Position State::FindKey(const Log& log, std::string_view key) const {
  const Position last = keys_.Find({Row(log).id, key});
  return last.lsn < KeyFloor(log) ? Position{} : last;
}

}  // namespace firmlog::engine
