// State: what each kind of entry does to it.

#include <algorithm>

#include "firmlog/names.h"
#include "firmlog/records.h"
#include "pmem/digest.h"
#include "server/engine/format/archive_format.h"
#include "server/engine/state/state.h"

namespace firmlog::engine {
namespace {

bool IsValid(const SetCursorEntry& entry) {
  return CheckCursorName(entry.name).ok() &&
         entry.owner >> kCursorOwnerBits == 0;
}

}  // namespace

bool State::Apply(const Entry& entry) {
  const auto change_log = [this](uint64_t id, const auto& e) {
    const auto found = by_id_.find(id);
    return found != by_id_.end() && Change(*found->second, e);
  };
  const bool fits = VisitEntry(
      entry,
      [&](const AppendEntry& e) { return change_log(e.fields.log_id, e); },
      [&](const SetQueueEntry& e) { return change_log(e.fields.log_id, e); },
      [&](const OneOf<CreateLogEntry, ExpireProducersEntry, AtomicEntry,
                      ForgetClientsEntry, LineageEntry> auto& e) {
        return Change(e);
      },
      [&](const OneOf<UpdateLogEntry, DeleteLogEntry, FenceEntry, TrimEntry,
                      SetCursorEntry, DeleteCursorEntry, DeleteProducerEntry,
                      RedateEntry, DeleteQueueEntry> auto& e) {
        return change_log(e.log_id, e);
      });
  if (!fits) return false;
  RaiseLevel(LevelOf(entry));
  while (level() < kSweepingLevel && sweep_pending()) SweepNextPage();
  return true;
}

void State::RaiseLevel(uint32_t needed) {
  if (needed <= level()) return;
  if (level_row_ == 0) level_row_ = heap_.Allocate(kLevelRow, sizeof(LevelRow));
  heap_.Edit<LevelRow>(level_row_).level = level_ = needed;
}

bool State::Fits(const Log& log, const AppendEntry& entry) const {
  const LogRow& row = Row(log);
  if (entry.fields.first_lsn != row.end.lsn ||
      entry.fields.time < row.last_time || !entry.HasItsRecords() ||
      entry.fields.link_count !=
          (row.settings.index_keys != 0 ? CountKeys(entry.records) : 0)) {
    return false;
  }
  if (entry.producer.empty()) return true;
  const RowRef producer = FindProducer(log, entry.producer);
  const uint64_t last = producer == 0 ? 0 : Producer(producer).last_sequence;
  return (producer != 0 || CheckProducerName(entry.producer).ok()) &&
         (entry.sequence == last + 1 || BeginsEpoch(entry.sequence, last));
}

bool State::Change(Log& log, const AppendEntry& entry) {
  if (!Fits(log, entry)) return false;
  Append(log, FindProducer(log, entry.producer), entry, nullptr);
  return true;
}

bool State::Change(const AtomicEntry& entry) {
  absl::InlinedVector<const Log*, 8> logs;
  for (const AppendEntry& append : entry.appends) {
    const Log* const log = FindById(append.fields.log_id);
    if (log == nullptr || std::ranges::count(logs, log) != 0 ||
        !Fits(*log, append)) {
      return false;
    }
    logs.push_back(log);
  }
  for (const SetCursorEntry& cursor : entry.cursors) {
    if (FindById(cursor.log_id) == nullptr || !IsValid(cursor)) return false;
  }
  if (entry.progress && !Fits(*entry.progress)) return false;
  const BatchStamp& stamp = entry.fields.stamp;
  if (stamp.number != 0 && !clients_.Fits(stamp)) return false;

  for (size_t i = 0; i < logs.size(); ++i) {
    const AppendEntry& append = entry.appends[i];
    Append(*logs[i], FindProducer(*logs[i], append.producer), append, nullptr);
  }
  Conclude(entry);
  return true;
}

void State::Conclude(const AtomicEntry& entry) {
  for (const SetCursorEntry& cursor : entry.cursors) {
    Change(*by_id_.at(cursor.log_id), cursor);
  }
  if (entry.progress) queues_.Apply(*entry.progress);
  if (!entry.is_lone_append()) {
    for (const AppendEntry& append : entry.appends) {
      by_id_.at(append.fields.log_id)->last_append_shared = true;
    }
  }
  if (entry.fields.stamp.number != 0) clients_.Record(entry);
  RaiseLevel(kAtomicLevel);
}

void State::DoubtReceipts() {
  Conclude({.fields = {.stamp = {.client = kEveryClient, .number = 1}}});
}

bool State::Change(const ForgetClientsEntry& entry) {
  if (entry.ids.size() % sizeof(ClientId) != 0) return false;
  for (size_t at = 0; at < entry.ids.size(); at += sizeof(ClientId)) {
    clients_.Forget(pmem::Load<ClientId>(&entry.ids[at]));
  }
  return true;
}

void State::Append(const Log& log, RowRef producer, const AppendEntry& entry,
                   char* links) {
  const AppendFields& fields = entry.fields;
  LogRow& row = heap_.Edit<LogRow>(log.row, 0, offsetof(LogRow, first));
  if (fields.link_count != 0) row.key_count += IndexKeys(log, entry, links);
  row.end.lsn += fields.record_count;
  row.end.offset += FrameBytes(entry);
  row.last_time = fields.time;
  log.last_append_shared = false;
  if (fields.is_extended != 0) {
    RaiseLevel(kExtendedLevel);
    NoteLead(log, entry);
  }

  if (entry.producer.empty()) return;
  if (producer == 0) {
    producer = heap_.Allocate(kProducerRow, sizeof(ProducerRow));
    ProducerRow& created = heap_.Edit<ProducerRow>(producer);
    created.log_id = fields.log_id;
    created.name.Set(entry.producer);
    AddProducer(*by_id_.at(fields.log_id), producer);
  }
  log.last_producer = producer;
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

void State::NoteLead(const Log& log, const AppendEntry& entry) {
  int64_t latest = entry.fields.time;
  for (std::string_view rest = entry.records; !rest.empty();) {
    latest = std::max(latest, NextRecord(rest).writer_time().value_or(latest));
  }
  const uint64_t lead = static_cast<uint64_t>(latest) - entry.fields.time;
  if (lead <= (log.lead == 0 ? 0 : heap_.Get<LeadRow>(log.lead).nanos)) return;
  RowRef& row = by_id_.at(entry.fields.log_id)->lead;
  if (row == 0) row = heap_.Allocate(kLeadRow, sizeof(LeadRow));
  heap_.Edit<LeadRow>(row) = {entry.fields.log_id, lead};
}

void State::RecordBatch(RowRef producer, const AppendEntry& entry) {
  ProducerRow& row =
      heap_.Edit<ProducerRow>(producer, 0, offsetof(ProducerRow, window));
  // After a new epoch or a repair's gap, earlier batches are not recognized.
  if (entry.sequence != row.last_sequence + 1) row.batch_count = 0;
  const size_t slot = row.batch_count++ % row.window.size();
  heap_
      .Edit<ProducerRow>(
          producer,
          offsetof(ProducerRow, window) + slot * sizeof(ProducerBatch),
          sizeof(ProducerBatch))
      .window[slot] = {entry.fields.first_lsn, entry.fields.time,
                       static_cast<uint32_t>(entry.sequence), row.checksum};
  row.last_sequence = entry.sequence + entry.fields.record_count - 1;
  row.checksum = pmem::Crc32c(row.checksum, entry.records);
}

bool State::Change(const CreateLogEntry& entry) {
  if (entry.log_id <= counters_.last_log_id ||
      entry.log_id >= kMaxStoredNumber || !CheckLogName(entry.name).ok() ||
      logs_.contains(entry.name)) {
    return false;
  }
  counters_.last_log_id = entry.log_id;
  const RowRef row = heap_.Allocate(kLogRow, sizeof(LogRow));
  LogRow& log = heap_.Edit<LogRow>(row);
  log.id = entry.log_id;
  log.first = log.end = {.lsn = 1};
  log.settings = entry.settings;
  log.created_time = entry.time;
  log.name.Set(entry.name);
  AddLog(row);
  if (entry.note) notes_.Set(entry.log_id, "", *entry.note);
  return true;
}

bool State::Change(Log& log, const UpdateLogEntry& entry) {
  const LogRow before = Row(log);
  heap_.Edit<LogRow>(log.row).settings = entry.settings;
  if (entry.note) notes_.Set(entry.log_id, "", *entry.note);
  if (entry.settings.forget_keys == before.settings.forget_keys) return true;
  if (entry.settings.forget_keys != 0) {
    sweep_.Add(before.key_count, heap_.page_count());
    return true;
  }
  // Or else what comes back would depend on how far this member has swept.
  if (log.key_floor == 0) {
    log.key_floor = heap_.Allocate(kKeyFloorRow, sizeof(KeyFloorRow));
  }
  heap_.Edit<KeyFloorRow>(log.key_floor) = {before.id, before.first.lsn};
  return true;
}

bool State::Change(Log& log, const DeleteLogEntry& entry) {
  const LogRow row = Row(log);
  if (row.key_count != 0) sweep_.Add(row.key_count, heap_.page_count());
  if (!entry.swept_later) {
    log.producers.ForEach([this](RowRef producer) { heap_.Free(producer); });
  } else if (log.producers.size() != 0) {
    sweep_.AddAll(heap_.page_count());
  }
  for (const auto& [name, cursor] : log.cursors) heap_.Free(cursor);
  for (const auto& [name, id] : log.queues) DeleteQueue(id);
  if (log.key_floor != 0) heap_.Free(log.key_floor);
  if (log.lead != 0) heap_.Free(log.lead);
  notes_.EraseLog(row.id);
  counts_.keys -= row.key_count;
  counts_.named_producers -= log.producers.size() - log.temporary_producers;
  counts_.temporary_producers -= log.temporary_producers;
  counts_.cursors -= log.cursors.size();
  heap_.Free(log.row);
  const auto named = logs_.find(row.name.view());
  last_named_ = {};
  by_id_.erase(row.id);
  by_name_.erase(named->first);
  logs_.erase(named);
  return true;
}

bool State::Change(Log& log, const FenceEntry& entry) {
  if (entry.token <= counters_.last_fence_token ||
      entry.token >= kMaxStoredNumber) {
    return false;
  }
  counters_.last_fence_token = entry.token;
  heap_.Edit<LogRow>(log.row).fence_token = entry.token;
  return true;
}

bool State::Change(Log& log, const TrimEntry& entry) {
  const Position before = Row(log).first;
  if (entry.first.lsn <= before.lsn || !IsRun(before, entry.first) ||
      !IsRun(entry.first, Row(log).end)) {
    return false;
  }
  for (const auto& [name, id] : log.queues)
    queues_.FinishBelow(id, entry.first.lsn);
  LogRow& row = heap_.Edit<LogRow>(log.row);
  row.first = entry.first;
  if (row.settings.forget_keys != 0 && row.key_count != 0) {
    sweep_.Add(std::min(entry.first.lsn - before.lsn, row.key_count),
               heap_.page_count());
  }
  return true;
}

bool State::Change(Log& log, const RedateEntry& entry) {
  if (entry.time >= Row(log).last_time) return false;
  LogRow& row = heap_.Edit<LogRow>(log.row);
  row.ceilings.Add({row.end.lsn, entry.time});
  row.last_time = entry.time;
  row.created_time = std::min(row.created_time, entry.time);
  return true;
}

bool State::Change(Log& log, const SetCursorEntry& entry) {
  if (!IsValid(entry)) return false;
  const auto [place, is_new] = log.cursors.emplace(entry.name, 0);
  if (is_new) {
    place->second = heap_.Allocate(kCursorRow, sizeof(CursorRow));
    ++counts_.cursors;
  }
  CursorRow& cursor = heap_.Edit<CursorRow>(place->second);
  cursor.log_id = entry.log_id;
  cursor.next_lsn = entry.next_lsn;
  cursor.holds = entry.holds;
  cursor.owner = entry.owner;
  cursor.name.Set(entry.name);
  if (entry.note) notes_.Set(entry.log_id, entry.name, *entry.note);
  return true;
}

bool State::Change(Log& log, const DeleteCursorEntry& entry) {
  const auto found = log.cursors.find(entry.name);
  if (found == log.cursors.end()) return false;
  heap_.Free(found->second);
  log.cursors.erase(found);
  notes_.Set(entry.log_id, entry.name, "");
  --counts_.cursors;
  return true;
}

bool State::Change(Log& log, const DeleteProducerEntry& entry) {
  const RowRef producer = FindProducer(log, entry.name);
  if (producer != 0) DeleteProducer(log, producer);
  return producer != 0;
}

bool State::Change(const LineageEntry& entry) {
  if (lineage_row_ == 0)
    lineage_row_ = heap_.Allocate(kLineageRow, sizeof(entry));
  heap_.Edit<LineageEntry>(lineage_row_) = entry;
  return true;
}

bool State::Change(const ExpireProducersEntry& entry) {
  heap_.ForEach(kProducerRow, [&](RowRef row) {
    if (HasExpired(row, entry.idle_since))
      DeleteProducer(*by_id_.at(Producer(row).log_id), row);
  });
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
  log.last_producer = 0;
  log.producers.Erase(HashOfName(producer.name.view()), row);
  log.temporary_producers -= producer.temporary() ? 1 : 0;
  --(producer.temporary() ? counts_.temporary_producers
                          : counts_.named_producers);
  heap_.Free(row);
}

}  // namespace firmlog::engine
