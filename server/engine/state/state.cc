#include "server/engine/state/state.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "firmlog/names.h"
#include "firmlog/records.h"
#include "pmem/check.h"
#include "pmem/digest.h"
#include "server/engine/base/errors.h"
#include "server/engine/format/archive_format.h"
#include "server/engine/state/row_checks.h"

namespace firmlog::engine {

State::State(std::vector<std::unique_ptr<pmem::Page>> pages, Counters counters)
    : heap_(std::move(pages)), keys_(heap_), counters_(counters) {
  heap_.ForEach(kLogRow, [this](RowRef row) { AddLog(row); });
  bool has_dead_rows = keys_.size() != counts_.keys;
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
  heap_.ForEach(kKeyFloorRow, [this](RowRef row) {
    by_id_.at(heap_.Get<KeyFloorRow>(row).log_id)->key_floor = row;
  });
  heap_.ForEach(kEpochsRow, [this](RowRef row) { epochs_row_ = row; });
  heap_.ForEach(kLevelRow, [this](RowRef row) { level_row_ = row; });
  last_epoch_ = Epochs().back().epoch;
  for (const auto& [name, log] : logs_) has_dead_rows |= KeyFloor(log) != 0;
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

const CursorRow* State::FindCursor(const Log& log,
                                   std::string_view name) const {
  const auto found = log.cursors.find(name);
  return found == log.cursors.end() ? nullptr : &Cursor(found->second);
}

const CursorRow* State::Holder(const Log& log) const {
  const CursorRow* holder = nullptr;
  for (const auto& [name, row] : log.cursors) {
    const CursorRow& cursor = Cursor(row);
    if (cursor.holds != 0 &&
        (holder == nullptr || cursor.next_lsn < holder->next_lsn)) {
      holder = &cursor;
    }
  }
  return holder;
}

bool State::HasExpired(RowRef producer, int64_t cutoff) const {
  const ProducerRow& row = Producer(producer);
  const Log* const log = FindById(row.log_id);
  return log != nullptr && row.temporary() &&
         Row(*log).TimeOf(row.Batch(0)) < cutoff;
}

uint64_t State::KeyFloor(const Log& log) const {
  if (Row(log).settings.forget_keys != 0) return Row(log).first.lsn;
  return log.key_floor == 0 ? 0 : heap_.Get<KeyFloorRow>(log.key_floor).lsn;
}

Position State::FindKey(const Log& log, std::string_view key) const {
  const Position last = keys_.Find({Row(log).id, key});
  return last.lsn < KeyFloor(log) ? Position{} : last;
}

void State::Append(const Log& log, RowRef producer, const AppendEntry& entry,
                   char* links) {
  const AppendFields& fields = entry.fields;
  LogRow& row = heap_.Edit<LogRow>(log.row, 0, offsetof(LogRow, first));
  if (fields.link_count != 0) row.key_count += IndexKeys(log, entry, links);
  row.end.lsn += fields.record_count;
  row.end.offset += FrameBytes(entry);
  row.last_time = fields.time;

  if (entry.producer.empty()) return;
  if (producer == 0) {
    producer = heap_.Allocate(kProducerRow, sizeof(ProducerRow));
    ProducerRow& created = heap_.Edit<ProducerRow>(producer);
    created.log_id = fields.log_id;
    created.name.Set(entry.producer);
    AddProducer(*by_id_.at(fields.log_id), producer);
  }
  RecordBatch(producer, entry);
}

// Returns how many rows it added.
uint64_t State::IndexKeys(const Log& log, const AppendEntry& entry,
                          char* links) {
  const uint64_t floor = KeyFloor(log);
  Position position = Row(log).end;
  const uint64_t keys_before = keys_.size();
  for (std::string_view rest = entry.records; !rest.empty(); ++position.lsn) {
    const RecordView record = NextRecord(rest);
    if (!record.key.empty()) {
      const KeyLink link =
          keys_.Exchange({entry.fields.log_id, record.key}, position);
      if (links != nullptr)
        links = pmem::Store(link.lsn < floor ? KeyLink{} : link, links);
      position.offset += sizeof(KeyLink);
    }
    position.offset += kFramePrefixBytes + record.packed.size();
  }
  const uint64_t added = keys_.size() - keys_before;
  counts_.keys += added;
  if (sweep_.may_go_on()) keys_since_sweep_ += added;
  return added;
}

void State::RecordBatch(RowRef producer, const AppendEntry& entry) {
  ProducerRow& row =
      heap_.Edit<ProducerRow>(producer, 0, offsetof(ProducerRow, window));
  const size_t slot = row.batch_count++ % row.window.size();
  heap_
      .Edit<ProducerRow>(
          producer,
          offsetof(ProducerRow, window) + slot * sizeof(ProducerBatch),
          sizeof(ProducerBatch))
      .window[slot] = {entry.fields.first_lsn, entry.fields.time,
                       static_cast<uint32_t>(entry.sequence), row.checksum};
  row.last_sequence += entry.fields.record_count;
  row.checksum = pmem::Crc32c(row.checksum, entry.records);
}

bool State::Replay(std::string_view payload) {
  if (const auto change = ChangeEntry::Decode(payload)) return Apply(*change);
  const auto entry = AppendEntry::Decode(payload);
  if (!entry.has_value()) return false;
  const Log* const log = FindById(entry->fields.log_id);
  if (log == nullptr || entry->fields.first_lsn != Row(*log).end.lsn ||
      entry->fields.time < Row(*log).last_time || !HasItsRecords(*entry) ||
      entry->fields.link_count != (Row(*log).settings.index_keys != 0
                                       ? CountKeys(entry->records)
                                       : 0)) {
    return false;
  }
  const RowRef producer = FindProducer(*log, entry->producer);
  const uint64_t last = producer == 0 ? 0 : Producer(producer).last_sequence;
  if (!entry->producer.empty() &&
      (entry->sequence != last + 1 ||
       (producer == 0 && !CheckProducerName(entry->producer).ok()))) {
    return false;
  }
  Append(*log, producer, *entry, nullptr);
  return true;
}

bool State::Apply(const ChangeEntry& entry) {
  if (!Change(entry)) return false;
  if (const uint32_t needed = LevelOf(entry.fields); needed > level()) {
    if (level_row_ == 0)
      level_row_ = heap_.Allocate(kLevelRow, sizeof(LevelRow));
    heap_.Edit<LevelRow>(level_row_).level = needed;
  }
  while (level() < kSweepingLevel && sweep_pending()) SweepNextPage();
  return true;
}

bool State::Change(const ChangeEntry& entry) {
  const ChangeFields& fields = entry.fields;
  if (fields.type == EntryType::kCreateLog) return CreateLog(entry);
  if (fields.type == EntryType::kExpireProducers) {
    ExpireProducers(fields.time);
    return true;
  }

  const auto found = by_id_.find(fields.log_id);
  if (found == by_id_.end()) return false;
  Log& log = *found->second;
  switch (fields.type) {
    case EntryType::kUpdateLog:
      UpdateLog(log, fields.settings);
      return true;
    case EntryType::kDeleteLog:
      DeleteLog(log, /*sweeps_producers=*/fields.holds != 0);
      return true;
    case EntryType::kFence:
      if (fields.token <= counters_.last_fence_token ||
          fields.token >= kMaxStoredNumber) {
        return false;
      }
      counters_.last_fence_token = fields.token;
      heap_.Edit<LogRow>(log.row).fence_token = fields.token;
      return true;
    case EntryType::kTrim:
      if (fields.position.lsn <= Row(log).first.lsn ||
          !IsRun(Row(log).first, fields.position) ||
          !IsRun(fields.position, Row(log).end)) {
        return false;
      }
      Trim(log, fields.position);
      return true;
    case EntryType::kSetCursor:
      if (!CheckCursorName(entry.name).ok() ||
          fields.token >> kCursorOwnerBits != 0) {
        return false;
      }
      SetCursor(log, entry);
      return true;
    case EntryType::kDeleteCursor:
      return DeleteCursor(log, entry.name);
    case EntryType::kDeleteProducer: {
      const RowRef producer = FindProducer(log, entry.name);
      if (producer != 0) DeleteProducer(log, producer);
      return producer != 0;
    }
    case EntryType::kRedate:
      if (fields.time >= Row(log).last_time) return false;
      Redate(log, fields.time);
      return true;
    default:
      return false;
  }
}

void State::UpdateLog(Log& log, const StoredSettings& settings) {
  const LogRow before = Row(log);
  heap_.Edit<LogRow>(log.row).settings = settings;
  if (settings.forget_keys == before.settings.forget_keys) return;
  if (settings.forget_keys != 0) {
    sweep_.Add(before.key_count, heap_.page_count());
    return;
  }
  // Or else what comes back would depend on how far this member has swept.
  if (log.key_floor == 0) {
    log.key_floor = heap_.Allocate(kKeyFloorRow, sizeof(KeyFloorRow));
  }
  heap_.Edit<KeyFloorRow>(log.key_floor) = {before.id, before.first.lsn};
}

void State::Trim(const Log& log, Position first) {
  LogRow& row = heap_.Edit<LogRow>(log.row);
  const uint64_t dropped = first.lsn - std::exchange(row.first, first).lsn;
  if (row.settings.forget_keys != 0 && row.key_count != 0) {
    sweep_.Add(std::min(dropped, row.key_count), heap_.page_count());
  }
}

void State::Redate(const Log& log, int64_t time) {
  LogRow& row = heap_.Edit<LogRow>(log.row);
  row.ceilings.Add({row.end.lsn, time});
  row.last_time = time;
  row.created_time = std::min(row.created_time, time);
}

bool State::CreateLog(const ChangeEntry& entry) {
  if (entry.fields.log_id <= counters_.last_log_id ||
      entry.fields.log_id >= kMaxStoredNumber ||
      !CheckLogName(entry.name).ok() || logs_.contains(entry.name)) {
    return false;
  }
  counters_.last_log_id = entry.fields.log_id;
  const RowRef row = heap_.Allocate(kLogRow, sizeof(LogRow));
  LogRow& log = heap_.Edit<LogRow>(row);
  log.id = entry.fields.log_id;
  log.first = log.end = {.lsn = 1};
  log.settings = entry.fields.settings;
  log.created_time = entry.fields.time;
  log.name.Set(entry.name);
  AddLog(row);
  return true;
}

void State::DeleteLog(Log& log, bool sweeps_producers) {
  const LogRow row = Row(log);
  if (row.key_count != 0) sweep_.Add(row.key_count, heap_.page_count());
  if (!sweeps_producers) {
    log.producers.ForEach([this](RowRef producer) { heap_.Free(producer); });
  } else if (log.producers.size() != 0) {
    sweep_.AddAll(heap_.page_count());
  }
  for (const auto& [name, cursor] : log.cursors) heap_.Free(cursor);
  if (log.key_floor != 0) heap_.Free(log.key_floor);
  counts_.keys -= row.key_count;
  counts_.named_producers -= log.producers.size() - log.temporary_producers;
  counts_.temporary_producers -= log.temporary_producers;
  counts_.cursors -= log.cursors.size();
  heap_.Free(log.row);
  const auto named = logs_.find(row.name.view());
  by_id_.erase(row.id);
  by_name_.erase(named->first);
  logs_.erase(named);
}

void State::SetCursor(Log& log, const ChangeEntry& entry) {
  const auto [place, is_new] = log.cursors.emplace(entry.name, 0);
  if (is_new) {
    place->second = heap_.Allocate(kCursorRow, sizeof(CursorRow));
    ++counts_.cursors;
  }
  CursorRow& cursor = heap_.Edit<CursorRow>(place->second);
  cursor.log_id = entry.fields.log_id;
  cursor.next_lsn = entry.fields.position.lsn;
  cursor.holds = entry.fields.holds;
  cursor.owner = entry.fields.token;
  cursor.name.Set(entry.name);
}

bool State::DeleteCursor(Log& log, std::string_view name) {
  const auto found = log.cursors.find(name);
  if (found == log.cursors.end()) return false;
  heap_.Free(found->second);
  log.cursors.erase(found);
  --counts_.cursors;
  return true;
}

void State::AddProducer(Log& log, RowRef row) {
  const ProducerRow& producer = Producer(row);
  log.producers.Insert(HashOfName(producer.name.view()), row);
  log.temporary_producers += producer.temporary() ? 1 : 0;
  ++(producer.temporary() ? counts_.temporary_producers
                          : counts_.named_producers);
}

void State::DeleteProducer(Log& log, RowRef row) {
  const ProducerRow& producer = Producer(row);
  log.producers.Erase(HashOfName(producer.name.view()), row);
  log.temporary_producers -= producer.temporary() ? 1 : 0;
  --(producer.temporary() ? counts_.temporary_producers
                          : counts_.named_producers);
  heap_.Free(row);
}

void State::ExpireProducers(int64_t time) {
  heap_.ForEach(kProducerRow, [&](RowRef row) {
    if (HasExpired(row, time))
      DeleteProducer(*by_id_.at(Producer(row).log_id), row);
  });
}

}  // namespace firmlog::engine
