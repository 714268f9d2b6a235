#include "server/engine/archive/catalog.h"

#include <algorithm>

#include "pmem/prefetch.h"
#include "server/engine/base/errors.h"

namespace firmlog::engine {
namespace {

// Readers wait for the lock while this much is taken in.
constexpr size_t kIngestSliceBytes = size_t{128} << 10;
constexpr size_t kPrefetchDistance = 2048;

}  // namespace

struct Catalog::Holding {
  SegmentBuffer file;
  bool touched = false;
  bool dropped = false;
  uint64_t trimmed_place = 0;
  int pins = 0;
  // The bytes before this place may be gone from the disk.
  uint64_t reclaimed_place = 0;
};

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

Catalog::Pin::Pin(Catalog& catalog) : catalog_(catalog) {
  const std::lock_guard lock(catalog_.mutex_);
  for (const auto& [id, log] : catalog_.logs_) {
    for (const auto& holding : log->files) Add(holding);
  }
  catalog_.open_pins_.push_back(this);
}

Catalog::Pin::~Pin() {
  const std::lock_guard lock(catalog_.mutex_);
  std::erase(catalog_.open_pins_, this);
  for (const auto& holding : files_) --holding->pins;
}

void Catalog::Pin::Add(const std::shared_ptr<Holding>& holding) {
  ++holding->pins;
  files_.push_back(holding);
}

std::vector<Extent> Catalog::Pin::Narrow(
    const std::map<uint64_t, LogView>& logs) {
  const std::lock_guard lock(catalog_.mutex_);
  std::erase(catalog_.open_pins_, this);
  std::erase_if(files_, [&logs](const std::shared_ptr<Holding>& holding) {
    const SegmentBuffer& file = holding->file;
    const auto log = logs.find(file.id().log_id);
    const bool needed =
        log != logs.end() &&
        std::max(file.id().first.offset, log->second.first.offset) <
            std::min(file.end_offset(), log->second.end.offset);
    if (!needed) --holding->pins;
    return !needed;
  });
  std::ranges::sort(files_, {}, [](const std::shared_ptr<Holding>& holding) {
    return std::pair(holding->file.id().log_id, holding->file.end_offset());
  });
  std::vector<Extent> extents;
  for (const auto& holding : files_) {
    const SegmentId& id = holding->file.id();
    if (!extents.empty() && extents.back().segment.log_id == id.log_id) {
      extents.back().end = id.first;
    }
    extents.push_back({id, logs.at(id.log_id).end});
  }
  return extents;
}

size_t Catalog::Pin::CopyBuffered(uint64_t place, std::span<char> out) const {
  const std::lock_guard lock(catalog_.mutex_);
  return files_.front()->file.CopyBuffered(place, out);
}

bool Catalog::Pin::Kept(uint64_t place) const {
  const std::lock_guard lock(catalog_.mutex_);
  return files_.front()->reclaimed_place <= place;
}

void Catalog::Pin::DropFront() {
  const std::lock_guard lock(catalog_.mutex_);
  --files_.front()->pins;
  files_.pop_front();
}

Catalog::Catalog(const StoreFiles& store, const Tuning& tuning,
                 Signals& signals)
    : store_id_(store.id),
      layout_(store.archive_block_bytes),
      tuning_(tuning),
      signals_(signals) {}

Catalog::Log& Catalog::NewLog(LogView view) {
  std::unique_ptr<Log>& log = logs_[view.id];
  log = std::make_unique<Log>();
  log->view = std::move(view);
  by_name_.emplace(log->view.name, log.get());
  return *log;
}

void Catalog::AddLog(const LogRow& row, std::span<const Extent> files) {
  const std::lock_guard lock(mutex_);
  Log& log = NewLog(ViewOf(store_id_, row));
  for (const Extent& extent : files) {
    const uint64_t stream_bytes =
        extent.end.offset - extent.segment.first.offset;
    log.files.push_back(std::make_shared<Holding>(Holding{
        {extent.segment, store_id_, log.view.salt, layout_, stream_bytes}}));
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

size_t Catalog::buffered_bytes() const {
  const std::lock_guard lock(mutex_);
  return buffered_bytes_;
}

bool Catalog::has_full_buffer() const {
  const std::lock_guard lock(mutex_);
  return has_full_buffer_;
}

// The state has accepted the entry, so it needs no checks.
void Catalog::Apply(std::string_view payload) {
  VisitEntry(
      *DecodeEntry(payload), [&](const AppendEntry& e) { AddRecords(e); },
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
                     DeleteProducerEntry, ExpireProducersEntry> auto&) {});
}

void Catalog::AddRecords(const AppendEntry& entry) {
  Log& log = *logs_.at(entry.fields.log_id);
  Position& end = log.view.end;
  const SegmentBuffer* const last =
      log.files.empty() ? nullptr : &log.files.back()->file;
  if (last == nullptr || last->end_offset() != end.offset ||
      last->stream_bytes() >= tuning_.archive_file_bytes || last->abandoned()) {
    InsertFile(log, log.files.size(),
               {{log.view.id, end}, store_id_, log.view.salt, layout_, 0});
  }
  SegmentBuffer& file = log.files.back()->file;
  Touch(log.files.back());

  const size_t buffered_before = file.buffered_bytes();
  std::string_view links(entry.links,
                         entry.fields.link_count * sizeof(KeyLink));
  for (std::string_view rest = entry.records; !rest.empty(); ++end.lsn) {
    // The sequencer wrote these lines, from another core.
    pmem::PrefetchForRead(rest.data() + kPrefetchDistance,
                          3 * pmem::kLineBytes);
    const RecordView record = NextRecord(rest);
    const std::string_view link =
        links.substr(0, record.key.empty() ? 0 : sizeof(KeyLink));
    links.remove_prefix(link.size());
    file.AddFrame(end.lsn, entry.fields.time, record.packed, link);
  }
  buffered_bytes_ += file.buffered_bytes() - buffered_before;
  has_full_buffer_ |= file.buffered_bytes() >= tuning_.archive_write_bytes;
  end.offset = file.end_offset();
  log.view.last_time = entry.fields.time;
  if (!log.watchers.empty()) WakeWatchers(log);
}

void Catalog::InsertFile(Log& log, size_t index, SegmentBuffer file) {
  buffered_bytes_ += file.buffered_bytes();
  const auto holding = std::make_shared<Holding>(Holding{std::move(file)});
  log.files.insert(log.files.begin() + static_cast<ptrdiff_t>(index), holding);
  for (Pin* const pin : open_pins_) pin->Add(holding);
  Touch(holding);
}

void Catalog::Reclaim(Log& log) {
  const uint64_t first = log.view.first.offset;
  while (!log.files.empty() && log.files.front()->file.end_offset() <= first) {
    log.files.front()->dropped = true;
    Touch(log.files.front());
    log.files.pop_front();
  }
  if (log.files.empty()) return;
  Holding& front = *log.files.front();
  if (const uint64_t begin = front.file.id().first.offset; first > begin) {
    front.trimmed_place = layout_.StampPlace(first - begin);
    Touch(log.files.front());
  }
}

void Catalog::Touch(const std::shared_ptr<Holding>& holding) {
  if (!std::exchange(holding->touched, true)) touched_.push_back(holding);
}

absl::StatusOr<LogView> Catalog::View(LogRef log) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_name_.find({log.name.data(), log.name.size()});
  if (found == by_name_.end()) return MissingLog(log, 0);
  const LogView& view = found->second->view;
  if (log.id != 0 && log.id != view.id) return MissingLog(log, view.id);
  return view;
}

std::vector<LogView> Catalog::Views(bool (*wanted)(const LogSettings&)) const {
  std::vector<LogView> views;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [id, log] : logs_) {
      if (wanted(log->view.settings)) views.push_back(log->view);
    }
  }
  std::ranges::sort(views, {}, &LogView::id);
  return views;
}

size_t Catalog::FileIndex(const Log& log, uint64_t offset) {
  const auto ends_before = [offset](const std::shared_ptr<Holding>& holding) {
    return holding->file.end_offset() <= offset;
  };
  return std::ranges::partition_point(log.files, ends_before) -
         log.files.begin();
}

uint64_t Catalog::EndLsn(const Log& log, size_t index) {
  return index + 1 < log.files.size()
             ? log.files[index + 1]->file.id().first.lsn
             : log.view.end.lsn;
}

std::optional<Extent> Catalog::ExtentAt(uint64_t log_id,
                                        uint64_t offset) const {
  const std::lock_guard lock(mutex_);
  const auto found = logs_.find(log_id);
  if (found == logs_.end()) return std::nullopt;
  const Log& log = *found->second;
  const size_t index = FileIndex(log, offset);
  if (index == log.files.size()) return std::nullopt;
  const SegmentBuffer& file = log.files[index]->file;
  return Extent{file.id(), {EndLsn(log, index), file.end_offset()}};
}

size_t Catalog::CopyBuffered(const SegmentId& file, uint64_t place,
                             std::span<char> out) const {
  const std::lock_guard lock(mutex_);
  const SegmentBuffer* const found = Find(file);
  return found == nullptr ? out.size() : found->CopyBuffered(place, out);
}

std::vector<SegmentId> Catalog::Files() const {
  const std::lock_guard lock(mutex_);
  std::vector<SegmentId> files;
  for (const auto& [id, log] : logs_) {
    for (const auto& holding : log->files) {
      if (!holding->file.abandoned()) files.push_back(holding->file.id());
    }
  }
  return files;
}

uint64_t Catalog::WrittenBytes(const SegmentId& file) const {
  const std::lock_guard lock(mutex_);
  const SegmentBuffer* const found = Find(file);
  return found == nullptr ? 0 : found->disk_bytes();
}

const SegmentBuffer* Catalog::Find(const SegmentId& file) const {
  const auto found = logs_.find(file.log_id);
  if (found == logs_.end()) return nullptr;
  const Log& log = *found->second;
  const size_t index = FileIndex(log, file.first.offset);
  if (index == log.files.size() || log.files[index]->file.id() != file) {
    return nullptr;
  }
  return &log.files[index]->file;
}

bool Catalog::Watch(Watcher& watcher, uint64_t lsn) {
  const std::lock_guard lock(mutex_);
  const auto found = logs_.find(watcher.log_id);
  if (found == logs_.end() || found->second->view.end.lsn > lsn) return false;
  if (found->second->watchers.insert(&watcher).second) {
    ++signals_.watchers(watcher.log_id);
  }
  return true;
}

bool Catalog::Unwatch(Watcher& watcher) {
  const std::lock_guard lock(mutex_);
  const auto found = logs_.find(watcher.log_id);
  if (found == logs_.end() || found->second->watchers.erase(&watcher) == 0) {
    return false;
  }
  --signals_.watchers(watcher.log_id);
  return true;
}

void Catalog::WakeOverdueWatchers() {
  const int64_t now = signals_.Now();
  const std::lock_guard lock(mutex_);
  for (auto& [id, log] : logs_) {
    absl::erase_if(log->watchers, [&, log_id = id](Watcher* watcher) {
      if (now < watcher->until &&
          signals_.CheckReaderMayWait(watcher->stale).ok()) {
        return false;
      }
      --signals_.watchers(log_id);
      std::exchange(watcher->wake, {})();
      return true;
    });
  }
}

void Catalog::WakeWatchers(Log& log) {
  signals_.watchers(log.view.id) -= log.watchers.size();
  // Moved out, since a woken reader may be quick to watch again.
  for (Watcher* watcher : log.watchers) std::exchange(watcher->wake, {})();
  log.watchers.clear();
}

std::vector<Catalog::Chore> Catalog::TakeChores(bool all) {
  const std::lock_guard lock(mutex_);
  has_full_buffer_ = false;
  std::vector<Chore> chores;
  std::erase_if(touched_, [&](const std::shared_ptr<Holding>& holding) {
    SegmentBuffer& file = holding->file;
    Chore chore{
        .segment = file.id(), .salt = file.salt(), .place = file.disk_bytes()};
    // Appends matter more than a snapshot, which can be taken again.
    const bool pinned = holding->pins != 0 && !signals_.disk_full();
    if (holding->dropped && !pinned) {
      holding->reclaimed_place = UINT64_MAX;
      buffered_bytes_ -= file.buffered_bytes();
      chore.remove = true;
      chores.push_back(std::move(chore));
      return true;
    }
    if (file.abandoned()) {
      holding->touched = holding->dropped;
      return !holding->touched;
    }
    const bool busy = file.buffered_bytes() >= tuning_.archive_write_bytes;
    if (!pinned) chore.trimmed_place = holding->trimmed_place;
    holding->reclaimed_place =
        std::max(holding->reclaimed_place, chore.trimmed_place);
    if (!all && !busy && chore.trimmed_place == 0) return false;
    chore.bytes =
        file.BeginWrite(all ? std::string() : std::exchange(spare_buffer_, {}));
    if (chore.bytes.empty() && chore.trimmed_place == 0) {
      file.EndWrite();  // Frees an idle log's buffer.
      holding->touched = holding->dropped || holding->trimmed_place != 0;
      return !holding->touched;
    }
    chore.holding = holding;
    chores.push_back(std::move(chore));
    return false;
  });
  std::ranges::stable_partition(chores, &Chore::remove);
  return chores;
}

void Catalog::FinishWrite(const Chore& chore) {
  const std::lock_guard lock(mutex_);
  Holding& holding = *chore.holding;
  if (holding.trimmed_place == chore.trimmed_place) holding.trimmed_place = 0;
  buffered_bytes_ -= chore.bytes.size();
  std::string buffer = holding.file.EndWrite();
  if (buffer.capacity() <= 4 * tuning_.archive_write_bytes) {
    spare_buffer_.swap(buffer);
  }
}

std::optional<Catalog::Loss> Catalog::Abandon(const SegmentId& file) {
  const std::lock_guard lock(mutex_);
  if (Find(file) == nullptr) {
    // It has been dropped. Only a snapshot wants the rest, and has the copy.
    for (const auto& holding : touched_) {
      if (holding->file.id() != file) continue;
      buffered_bytes_ -= holding->file.buffered_bytes();
      holding->file.Abandon();
    }
    return std::nullopt;
  }
  Log& log = *logs_.at(file.log_id);
  const size_t index = FileIndex(log, file.first.offset);
  SegmentBuffer& old = log.files[index]->file;
  if (old.abandoned()) return std::nullopt;
  buffered_bytes_ -= old.buffered_bytes();
  SegmentBuffer next =
      old.Split(store_id_, EndLsn(log, index), log.view.settings.index_keys);
  Loss loss{log.view, std::max(file.first.lsn, log.view.first.lsn),
            next.id().first.lsn};
  if (next.stream_bytes() != 0) InsertFile(log, index + 1, std::move(next));
  Reclaim(log);
  if (loss.first_lsn >= loss.end_lsn) return std::nullopt;
  return loss;
}

}  // namespace firmlog::engine
