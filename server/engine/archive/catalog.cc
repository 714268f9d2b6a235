#include "server/engine/archive/catalog.h"

#include <algorithm>

namespace firmlog::engine {
namespace {

// Readers wait for the lock while this much is taken in.
constexpr size_t kIngestSliceBytes = size_t{128} << 10;

}  // namespace

Catalog::Catalog(const StoreFiles& store, const Tuning& tuning,
                 Signals& signals, std::vector<SealRule> seal_rules)
    : ReadableCatalog(store.id, BlockLayout(store.archive_block_bytes)),
      tuning_(tuning),
      seal_rules_(std::move(seal_rules)),
      watchers_(mutex_, signals),
      buffers_(mutex_, tuning, signals) {}

Catalog::Log& Catalog::NewLog(LogView view) {
  std::unique_ptr<Log>& log = logs_[view.id];
  log = std::make_unique<Log>();
  log->view = std::move(view);
  by_name_.emplace(log->view.name, log.get());
  return *log;
}

void Catalog::AddLog(const LogRow& row, std::span<const Extent> extents) {
  const std::lock_guard lock(mutex_);
  Log& log = NewLog(ViewOf(store_id_, row));
  for (const Extent& extent : extents) {
    const uint64_t stream_bytes =
        extent.end.offset - extent.segment.first.offset;
    log.segments.push_back(std::make_shared<Segment>(Segment{
        {extent.segment, store_id_, log.view.salt, layout_, stream_bytes},
        extent.copies}));
    Account(log, *log.segments.back(), 1);
    if (&extent != &extents.back() || extent.copies.is_final() ||
        stream_bytes >= tuning_.segment_bytes)
      Seal(log.segments.back());
    log.segments.back()->checkpointed = log.segments.back()->sealed;
    if (extent.tail == nullptr) continue;
    log.segments.back()->buffer.TakeBack(*extent.tail);
    buffers_.Count(log.segments.back()->buffer);
    buffers_.Touch(log.segments.back());
  }
  Reclaim(log);
}

void Catalog::Replay(std::string_view payload) {
  const std::lock_guard lock(mutex_);
  Apply(payload);
}

std::pair<size_t, size_t> Catalog::Ingest(Journal& journal) {
  const std::lock_guard lock(mutex_);
  const std::string_view entries = journal.Unconsumed();
  size_t taken = 0;
  while (taken < std::min(entries.size(), kIngestSliceBytes)) {
    if (pmem::Load<uint32_t>(&entries[taken]) == 0) {
      taken += pmem::kLineBytes;
      continue;
    }
    const pmem::Entry entry = pmem::Entry::At(&entries[taken]);
    Apply(entry.payload);
    taken += entry.padded_bytes();
  }
  if (taken != 0) journal.Consume(taken);
  return {entries.size(), taken};
}

// The state has accepted the entry, so it needs no checks.
void Catalog::Apply(std::string_view payload) {
  VisitEntry(
      *DecodeEntry(payload), [&](const AppendEntry& e) { AddRecords(e); },
      [&](const AtomicEntry& e) {
        for (const AppendEntry& append : e.appends) AddRecords(append);
      },
      [&](const CreateLogEntry& e) {
        LogRow row{.id = e.log_id,
                   .end = {.lsn = 1},
                   .first = {.lsn = 1},
                   .settings = e.settings};
        row.name.Set(e.name);
        NewLog(ViewOf(store_id_, row));
      },
      [&](const UpdateLogEntry& e) {
        logs_.at(e.log_id)->view.settings = e.settings.Get();
      },
      [&](const RedateEntry& e) {
        LogView& view = logs_.at(e.log_id)->view;
        view.ceilings.Add({view.end.lsn, e.time});
        view.last_time = e.time;
      },
      [&](const LineageEntry& e) { lineage_ = e; },
      [&](const TrimEntry& e) {
        Log& log = *logs_.at(e.log_id);
        log.view.first = e.first;
        Reclaim(log);
      },
      [&](const DeleteLogEntry& e) {
        Log& log = *logs_.at(e.log_id);
        log.view.first = log.view.end;
        Reclaim(log);
        WakeWatchers(log);
        by_name_.erase(log.view.name);
        logs_.erase(e.log_id);
      },
      [](const OneOf<FenceEntry, SetCursorEntry, DeleteCursorEntry,
                     DeleteProducerEntry, ExpireProducersEntry,
                     ForgetClientsEntry, SetQueueEntry,
                     DeleteQueueEntry> auto&) {});
}

void Catalog::AddRecords(const AppendEntry& entry) {
  Log& log = *logs_.at(entry.fields.log_id);
  Position& end = log.view.end;
  const Segment* const last =
      log.segments.empty() ? nullptr : log.segments.back().get();
  if (last == nullptr || last->sealed || last->buffer.abandoned() ||
      last->buffer.end_offset() != end.offset ||
      IsSealDue(log.view.last_time, entry.fields.time,
                last->buffer.stream_bytes())) {
    Insert(log, log.segments.size(),
           {{log.view.id, end}, store_id_, log.view.salt, layout_, 0});
  }
  SegmentBuffer& buffer = log.segments.back()->buffer;
  buffers_.Touch(log.segments.back());

  const size_t buffered_before = buffer.buffered_bytes();
  buffer.AddFrames(entry);
  buffers_.NoteGrowth(buffered_before, buffer);
  end = {end.lsn + entry.fields.record_count, buffer.end_offset()};
  log.view.last_time = entry.fields.time;
  if (buffer.stream_bytes() >= tuning_.segment_bytes) Seal(log.segments.back());
  if (log.watched) WakeWatchers(log);
}

void Catalog::Insert(Log& log, size_t index, SegmentBuffer buffer) {
  buffers_.Count(buffer);
  const auto segment = std::make_shared<Segment>(Segment{std::move(buffer)});
  log.segments.insert(log.segments.begin() + static_cast<ptrdiff_t>(index),
                      segment);
  for (SegmentList* const pinned : open_pins_) AddToPin(segment, *pinned);
  buffers_.Touch(segment);
  if (index + 1 < log.segments.size()) Seal(segment);
  if (index > 0) Seal(log.segments[index - 1]);
}

void Catalog::Reclaim(Log& log) {
  const uint64_t first = log.view.first.offset;
  while (!log.segments.empty() &&
         log.segments.front()->buffer.end_offset() <= first) {
    log.segments.front()->dropped = true;
    Account(log, *log.segments.front(), -1);
    drop_count_.Add(1);
    buffers_.Hurry(log.segments.front());
    log.segments.pop_front();
  }
  if (log.segments.empty()) return;
  Segment& front = *log.segments.front();
  if (const uint64_t begin = front.buffer.id().first.offset; first > begin) {
    front.trimmed_place = layout_.StampPlace(first - begin);
    buffers_.Hurry(log.segments.front());
  }
}

bool Catalog::Watch(Watcher& watcher, uint64_t lsn) {
  const std::lock_guard lock(mutex_);
  const auto found = logs_.find(watcher.log_id);
  if (found == logs_.end() || found->second->view.end.lsn > lsn) return false;
  found->second->watched = true;
  watchers_.Add(watcher);
  return true;
}

void Catalog::WakeWatchers(Log& log) {
  log.watched = false;
  watchers_.Wake(log.view.id);
}

std::optional<Catalog::Loss> Catalog::Abandon(const SegmentId& id) {
  const std::lock_guard lock(mutex_);
  if (Find(id) == nullptr) {
    // It has been dropped. Only a snapshot wants the rest, and has the copy.
    buffers_.AbandonDropped(id);
    return std::nullopt;
  }
  Log& log = *logs_.at(id.log_id);
  const size_t index = IndexAt(log, id.first.offset);
  SegmentBuffer& old = log.segments[index]->buffer;
  if (old.abandoned()) return std::nullopt;
  buffers_.Discount(old);
  SegmentBuffer next =
      old.Split(store_id_, EndLsn(log, index), log.view.settings.index_keys);
  Loss loss{log.view, std::max(id.first.lsn, log.view.first.lsn),
            next.id().first.lsn};
  if (next.stream_bytes() != 0) Insert(log, index + 1, std::move(next));
  Reclaim(log);
  if (loss.first_lsn >= loss.end_lsn) return std::nullopt;
  return loss;
}

}  // namespace firmlog::engine
