#include "server/engine/state.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "firmlog/names.h"
#include "firmlog/records.h"
#include "pmem/check.h"
#include "pmem/digest.h"
#include "server/engine/archive_format.h"
#include "server/engine/errors.h"
#include "server/engine/row_checks.h"

namespace firmlog::engine {
namespace {

// Rows are reused in the order that they were freed, and a hash table's order
// differs between runs.
void FreeInOrder(RowHeap& heap, std::vector<RowRef> rows) {
  std::ranges::sort(rows);
  for (const RowRef row : rows) heap.Free(row);
}

}  // namespace

State::State(std::vector<std::unique_ptr<pmem::Page>> pages, Counters counters)
    : heap_(std::move(pages)), keys_(heap_), counters_(counters) {
  heap_.ForEach(kLogRow, [this](RowRef row) { AddLog(row); });
  heap_.ForEach(kProducerRow, [this](RowRef row) {
    const ProducerRow& producer = Producer(row);
    by_id_.at(producer.log_id)
        ->producers.emplace(std::string(producer.name.view()), row);
    ++producer_count_;
  });
  heap_.ForEach(kCursorRow, [this](RowRef row) {
    const CursorRow& cursor = Cursor(row);
    by_id_.at(cursor.log_id)->cursors.emplace(cursor.name.view(), row);
    ++cursor_count_;
  });
  heap_.ForEach(kEpochsRow, [this](RowRef row) { epochs_row_ = row; });
  heap_.ForEach(kLevelRow, [this](RowRef row) { level_row_ = row; });
  last_epoch_ = Epochs().back().epoch;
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

bool State::IsExpired(RowRef producer, int64_t time) const {
  const ProducerRow& row = Producer(producer);
  return row.name.bytes[0] == kTemporaryProducerPrefix &&
         row.Batch(0).time < time;
}

bool State::HasExpiredProducers(int64_t time) const {
  for (const auto& [id, log] : by_id_) {
    for (const auto& [name, row] : log->producers) {
      if (IsExpired(row, time)) return true;
    }
  }
  return false;
}

void State::Append(const Log& log, RowRef producer, const AppendEntry& entry,
                   char* links) {
  const AppendFields& fields = entry.fields;
  LogRow& row = heap_.Edit<LogRow>(log.row, 0, offsetof(LogRow, first));
  if (fields.link_count != 0) row.key_count += IndexKeys(entry, row.end, links);
  row.end.lsn += fields.record_count;
  row.end.offset += FrameBytes(entry);
  row.last_time = fields.time;

  if (entry.producer.empty()) return;
  if (producer == 0) {
    producer = heap_.Allocate(kProducerRow, sizeof(ProducerRow));
    ProducerRow& created = heap_.Edit<ProducerRow>(producer);
    created.log_id = fields.log_id;
    created.name.Set(entry.producer);
    by_id_.at(fields.log_id)
        ->producers.emplace(std::string(entry.producer), producer);
    ++producer_count_;
  }
  RecordBatch(producer, entry);
}

// Returns how many keys were new.
uint64_t State::IndexKeys(const AppendEntry& entry, Position position,
                          char* links) {
  const uint64_t keys_before = keys_.size();
  for (std::string_view rest = entry.records; !rest.empty(); ++position.lsn) {
    const RecordView record = NextRecord(rest);
    if (!record.key.empty()) {
      const KeyLink link =
          keys_.Exchange({entry.fields.log_id, record.key}, position);
      if (links != nullptr) links = pmem::Store(link, links);
      position.offset += sizeof(KeyLink);
    }
    position.offset += kFramePrefixBytes + record.packed.size();
  }
  return keys_.size() - keys_before;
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
  return true;
}

bool State::Change(const ChangeEntry& entry) {
  const ChangeFields& fields = entry.fields;
  if (fields.type == EntryType::kCreateLog) return CreateLog(entry);
  if (fields.type == EntryType::kExpireProducers) {
    std::vector<RowRef> expired;
    for (const auto& [id, log] : by_id_) {
      producer_count_ -= absl::erase_if(log->producers, [&](const auto& item) {
        if (!IsExpired(item.second, fields.time)) return false;
        expired.push_back(item.second);
        return true;
      });
    }
    FreeInOrder(heap_, std::move(expired));
    return true;
  }

  const auto found = by_id_.find(fields.log_id);
  if (found == by_id_.end()) return false;
  Log& log = *found->second;
  switch (fields.type) {
    case EntryType::kUpdateLog:
      heap_.Edit<LogRow>(log.row).settings = fields.settings;
      return true;
    case EntryType::kDeleteLog:
      DeleteLog(log);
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
      heap_.Edit<LogRow>(log.row).first = fields.position;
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
    case EntryType::kDeleteProducer:
      return DeleteProducer(log, entry.name);
    case EntryType::kRedate:
      if (fields.time >= Row(log).last_time) return false;
      Redate(log, fields.time);
      return true;
    default:
      return false;
  }
}

void State::Redate(const Log& log, int64_t time) {
  LogRow& row = heap_.Edit<LogRow>(log.row);
  row.ceilings.Add({row.end.lsn, time});
  row.last_time = time;
  row.created_time = std::min(row.created_time, time);
  for (const auto& [name, producer] : log.producers) {
    if (Producer(producer).Batch(0).time <= time) continue;
    for (ProducerBatch& batch : heap_.Edit<ProducerRow>(producer).window) {
      batch.time = std::min(batch.time, time);
    }
  }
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

void State::DeleteLog(Log& log) {
  const LogRow row = Row(log);
  if (row.key_count != 0) keys_.EraseLog(row.id);
  std::vector<RowRef> producers;
  producers.reserve(log.producers.size());
  for (const auto& [name, producer] : log.producers)
    producers.push_back(producer);
  FreeInOrder(heap_, std::move(producers));
  for (const auto& [name, cursor] : log.cursors) heap_.Free(cursor);
  producer_count_ -= log.producers.size();
  cursor_count_ -= log.cursors.size();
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
    ++cursor_count_;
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
  --cursor_count_;
  return true;
}

bool State::DeleteProducer(Log& log, std::string_view name) {
  const RowRef row = FindProducer(log, name);
  if (row == 0) return false;
  heap_.Free(row);
  log.producers.erase(absl::string_view(name.data(), name.size()));
  --producer_count_;
  return true;
}

}  // namespace firmlog::engine
