#include "server/tools/salvage.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "absl/strings/str_format.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "server/engine/read/scanner.h"
#include "server/tools/journal_scan.h"
#include "server/tools/rebuild.h"

namespace firmlog::tools {
namespace {

using engine::AppendEntry;
using engine::LogRow;
using Log = engine::State::Log;

absl::Status Malformed(const engine::AppendFields& fields) {
  return absl::DataLossError(
      absl::StrFormat("corrupt: the journal's entry for LSN %d of the log with "
                      "id %d is malformed",
                      fields.first_lsn, fields.log_id));
}

class Salvager {
 public:
  explicit Salvager(OfflineStore& store)
      : store_(store), state_(store.state()), catalog_(store.catalog()) {}

  absl::StatusOr<JournalDamage> Run() {
    const auto control =
        std::bit_cast<engine::Control>(store_.control_block().value());
    max_entry_records_ =
        std::min<uint64_t>(kMaxStoredBatchRecords,
                           control.geometry.window_bytes / kRecordWordBytes);
    JournalScan scan(store_.medium(), store_.files(), control);
    bool replayed = false;
    FIRMLOG_RETURN_IF_ERROR(scan.Run(
        [&](const pmem::Entry& entry) {
          replayed = true;
          return Take(entry);
        },
        [this](const Hole& hole) { Note(hole); }));
    for (const auto& [id, fields] : heads_) {
      const Log* const log = state_.FindById(id);
      if (log == nullptr) continue;
      FIRMLOG_RETURN_IF_ERROR(Reach(*log,
                                    fields.first_lsn + fields.record_count,
                                    state_.Row(*log).last_time));
      explained_ += fields.follows_shared == 0 ? 1 : 0;
    }
    for (const std::string& problem : scan.problems()) Complain(problem);
    if (replayed && control.clean_shutdown != 0) {
      damage_.LoseEnd(store_.files().ControlPath() +
                      " is older than the journal");
    }
    if (scan.end_unknown())
      damage_.LoseEnd("the journal's last entries may be missing");
    FIRMLOG_RETURN_IF_ERROR(TakeArchivedEnds());
    if (explained_ != lost_entries_) {
      damage_.rewinds = true;
      Complain(
          "the lost entries may also have held settings, cursors, queues, "
          "fences, other parts of a commit that was kept, or a whole new log "
          "with its records");
    }
    if (control.clean_shutdown == 0 || replayed)
      damage_.paths = scan.used_paths();
    return std::move(damage_);
  }

 private:
  void Complain(std::string problem) {
    damage_.problems.push_back(std::move(problem));
  }

  void Note(const Hole& hole) {
    Complain(absl::StrFormat(
        "%s is damaged near byte %d: %d %s lost, from entry %d", hole.path,
        hole.offset, hole.count, hole.count == 1 ? "entry is" : "entries are",
        hole.first_sequence));
    lost_entries_ += hole.count;
    damage_.complete.clear();
    for (const engine::AppendFields& append : hole.appends) {
      const Log* const log = state_.FindById(append.log_id);
      if (log != nullptr && state_.Row(*log).end.lsn == append.first_lsn) {
        // As the log's next append would have said.
        (heads_[append.log_id] = append).follows_shared = hole.shared;
      }
    }
  }

  absl::Status Take(const pmem::Entry& stored) {
    const auto entry = engine::DecodeEntry(stored.payload);
    if (entry.has_value() && lost_entries_ != 0) {
      return std::visit([this](const auto& e) { return TakeAfterHole(e); },
                        *entry);
    }
    if (!entry.has_value() || !state_.Apply(*entry)) {
      return absl::DataLossError(absl::StrFormat(
          "corrupt: journal entry %d does not follow from the state before it",
          stored.header.sequence));
    }
    catalog_.Replay(stored.payload);
    state_.NoteEpoch({stored.header.epoch, stored.header.sequence});
    return absl::OkStatus();
  }

  absl::Status TakeAfterHole(const AppendEntry& entry) {
    const engine::AppendFields& fields = entry.fields;
    const Log* const log = FindOrAdopt(fields.log_id);
    if (log == nullptr || fields.first_lsn < state_.Row(*log).end.lsn ||
        !MayReach(*log, fields.first_lsn)) {
      return absl::DataLossError(absl::StrFormat(
          "corrupt: the journal's LSN %d of the log with id %d does not follow "
          "from the entries before it",
          fields.first_lsn, fields.log_id));
    }
    if (!entry.HasItsRecords() ||
        (!entry.producer.empty() && !CheckProducerName(entry.producer).ok())) {
      return Malformed(fields);
    }
    const uint32_t keys = engine::CountKeys(entry.records);
    if (keys != 0) DecideKeys(*log, fields.link_count != 0);
    FIRMLOG_RETURN_IF_ERROR(Reach(*log, fields.first_lsn, fields.time));
    if (fields.link_count !=
        (state_.Row(*log).settings.index_keys != 0 ? keys : 0)) {
      return Malformed(fields);
    }
    // A gap that ends with a lone append took an entry of its own. If that
    // makes all, nothing else was lost.
    if (open_gaps_.erase(fields.log_id) != 0 && fields.follows_shared == 0) {
      ++explained_;
    }
    heads_.erase(fields.log_id);
    damage_.complete.insert(fields.log_id);
    Append(*log, entry);
    return absl::OkStatus();
  }

  absl::Status TakeAfterHole(engine::AtomicEntry entry) {
    for (const AppendEntry& append : entry.appends) {
      FIRMLOG_RETURN_IF_ERROR(TakeAfterHole(append));
    }
    for (const auto& cursor : std::exchange(entry.cursors, {})) {
      FIRMLOG_RETURN_IF_ERROR(TakeAfterHole(cursor));
    }
    if (const auto progress = std::exchange(entry.progress, {})) {
      FIRMLOG_RETURN_IF_ERROR(TakeAfterHole(*progress));
    }
    if (!state_.clients().Fits(entry.fields.stamp)) entry.fields.stamp = {};
    state_.Conclude(entry);
    return absl::OkStatus();
  }

  absl::Status TakeAfterHole(const engine::ProgressEntry& entry) {
    uint64_t last = 0;
    entry.ForEachLsn([&](uint64_t lsn) { last = std::max(last, lsn); });
    FIRMLOG_RETURN_IF_ERROR(ReachNamedLsn(entry.fields.log_id, last + 1));
    Apply(engine::AtomicEntry{.progress = entry});
    return absl::OkStatus();
  }

  // Any of these brings back a queue whose creation was lost.
  absl::Status TakeAfterHole(const engine::SetQueueEntry& entry) {
    const uint64_t log_id = entry.fields.log_id;
    FIRMLOG_RETURN_IF_ERROR(ReachNamedLsn(log_id, entry.fields.floor));
    if (state_.queues().Find(entry.fields.id) == nullptr) {
      Apply(engine::DeleteQueueEntry{log_id, entry.name});
    }
    Apply(entry);
    return absl::OkStatus();
  }

  absl::Status TakeAfterHole(const engine::CreateLogEntry& entry) {
    FindOrAdopt(entry.log_id - 1);
    if (const Log* const replaced = state_.FindByName(entry.name)) {
      Apply(engine::DeleteLogEntry{state_.Row(*replaced).id});
    }
    Apply(entry);
    return absl::OkStatus();
  }

  absl::Status TakeAfterHole(const engine::UpdateLogEntry& entry) {
    if (const Log* const log = FindOrAdopt(entry.log_id)) {
      DecideKeys(*log, entry.settings.index_keys != 0);
    }
    Apply(entry);
    return absl::OkStatus();
  }

  absl::Status TakeAfterHole(engine::TrimEntry entry) {
    FIRMLOG_RETURN_IF_ERROR(ReachNamedLsn(entry.log_id, entry.first.lsn));
    const Log* const log = state_.FindById(entry.log_id);
    if (log != nullptr && shifted_.contains(entry.log_id)) {
      const auto first = engine::Scanner(store_.archive(), store_.ViewOf(*log))
                             .SeekLsn(entry.first.lsn);
      // Keeping too much is safe.
      if (!first.ok()) return absl::OkStatus();
      entry.first = *first;
    }
    Apply(entry);
    return absl::OkStatus();
  }

  absl::Status TakeAfterHole(const engine::SetCursorEntry& entry) {
    FIRMLOG_RETURN_IF_ERROR(ReachNamedLsn(entry.log_id, entry.next_lsn));
    Apply(entry);
    return absl::OkStatus();
  }

  absl::Status TakeAfterHole(
      const engine::OneOf<engine::ExpireProducersEntry,
                          engine::ForgetClientsEntry,
                          engine::LineageEntry> auto& entry) {
    Apply(entry);
    return absl::OkStatus();
  }

  absl::Status TakeAfterHole(
      const engine::OneOf<engine::DeleteLogEntry, engine::FenceEntry,
                          engine::DeleteCursorEntry,
                          engine::DeleteProducerEntry, engine::RedateEntry,
                          engine::DeleteQueueEntry> auto& entry) {
    FindOrAdopt(entry.log_id);
    Apply(entry);
    return absl::OkStatus();
  }

  // A trim, a cursor or a queue may show that the log was longer.
  absl::Status ReachNamedLsn(uint64_t log_id, uint64_t lsn) {
    const Log* const log = FindOrAdopt(log_id);
    if (log == nullptr) return absl::OkStatus();
    if (MayReach(*log, lsn))
      return Reach(*log, lsn, state_.Row(*log).last_time);
    return absl::DataLossError(absl::StrFormat(
        "corrupt: the journal names LSN %d of the log with id %d, which "
        "cannot have been so long",
        lsn, log_id));
  }

  // It may no longer fit: what it deletes may never have been made.
  void Apply(const engine::Entry& entry) {
    if (state_.Apply(entry)) catalog_.Replay(engine::EncodeEntry(entry));
  }

  // Makes the key links anew, since a gap moves the records after it.
  void Append(const Log& log, const AppendEntry& entry) {
    std::string payload = engine::EncodeEntry(entry);
    state_.Append(log, state_.FindProducer(log, entry.producer), entry,
                  payload.data() + entry.links_offset());
    catalog_.Replay(payload);
  }

  void AppendRecords(const Log& log, std::string_view records, uint16_t count,
                     int64_t time) {
    const LogRow& row = state_.Row(log);
    damage_.first_lost_lsn.emplace(row.id, row.end.lsn);
    Append(log, {.fields = {.record_count = count,
                            .link_count = row.settings.index_keys != 0
                                              ? engine::CountKeys(records)
                                              : 0,
                            .is_extended = IsExtended(records),
                            .log_id = row.id,
                            .first_lsn = row.end.lsn,
                            .time = time},
                 .records = records});
  }

  // Whether the lost entries could have held the log's records up to `lsn`.
  bool MayReach(const Log& log, uint64_t lsn) const {
    const uint64_t end = std::min(lsn, state_.Row(log).end.lsn);
    return (lsn - end) / max_entry_records_ <= lost_entries_;
  }

  // Makes `lsn` the log's next, if it is past that.
  absl::Status Reach(const Log& log, uint64_t lsn, int64_t time) {
    const uint64_t id = state_.Row(log).id;
    if (state_.Row(log).end.lsn >= lsn) return absl::OkStatus();
    open_gaps_.insert(id);
    FIRMLOG_RETURN_IF_ERROR(TakeFromArchive(log, lsn));
    while (state_.Row(log).end.lsn < lsn) {
      shifted_.insert(id);
      const uint64_t count =
          std::min<uint64_t>(lsn - state_.Row(log).end.lsn, kMaxBatchRecords);
      std::string records;
      for (uint64_t i = 0; i < count; ++i) {
        records += pmem::BytesOf(engine::kRecordIsLost);
      }
      AppendRecords(log, records, count,
                    std::max(time, state_.Row(log).last_time));
    }
    return absl::OkStatus();
  }

  // Appends what the files hold past the log's end, below `lsn`. Only committed
  // records ever get there, and each checks only at its own place.
  absl::Status TakeFromArchive(const Log& log, uint64_t lsn) {
    const auto found = store_.found().find(state_.Row(log).id);
    if (found == store_.found().end()) return absl::OkStatus();
    for (const engine::Extent& extent : found->second) {
      FIRMLOG_RETURN_IF_ERROR(TakeFromFile(log, lsn, extent));
      if (!undecided_.contains(found->first)) continue;
      // It may have stopped at the first record with a link.
      SetIndexKeys(log, true);
      FIRMLOG_RETURN_IF_ERROR(TakeFromFile(log, lsn, extent));
      if (undecided_.contains(found->first)) SetIndexKeys(log, false);
    }
    return absl::OkStatus();
  }

  absl::Status TakeFromFile(const Log& log, uint64_t lsn,
                            const engine::Extent& extent) {
    LogRow row = state_.Row(log);
    if (row.end.offset < extent.segment.first.offset ||
        row.end.offset >= extent.end.offset) {
      return absl::OkStatus();
    }
    engine::ReadableArchive& archive = store_.archive();
    engine::Catalog catalog(store_.files(), store_.tuning(), archive.signals());
    catalog.AddLog(row, {&extent, 1});
    engine::ReadableArchive file(store_.segments(), catalog, archive.signals());
    engine::Scanner scanner(file, store_.ViewOf(log));
    while (state_.Row(log).end.lsn < lsn) {
      FIRMLOG_ASSIGN_OR_RETURN(
          const auto frame,
          scanner.TryFrame(state_.Row(log).end, engine::Scanner::kBulkBytes));
      if (!frame.has_value()) break;
      const engine::StoredRecord& stored = frame->stored;
      if (!stored.record.key.empty()) undecided_.erase(row.id);
      // A repair that was cut short may have written it.
      if (frame->lost()) shifted_.insert(row.id);
      AppendRecords(log, stored.record.packed, 1, stored.time_unix_nanos);
    }
    return absl::OkStatus();
  }

  // The archive shows when the journal has lost its end.
  absl::Status TakeArchivedEnds() {
    for (const auto& [id, files] : store_.found()) {
      const std::string path = store_.segments().Describe(files.back().segment);
      if (id > state_.counters().last_log_id) {
        damage_.LoseEnd(path + " is of a log that the journal does not know");
        Adopt(id);
      }
      const Log* const log = state_.FindById(id);
      // After a gap, offsets no longer compare.
      if (log == nullptr || shifted_.contains(id) ||
          files.back().end.offset <= state_.Row(*log).end.offset) {
        continue;
      }
      damage_.LoseEnd(absl::StrFormat(
          "the journal is damaged at its end, or is an older copy: %s goes on "
          "from LSN %d",
          path, state_.Row(*log).end.lsn));
      damage_.first_lost_lsn.emplace(id, state_.Row(*log).end.lsn);
      FIRMLOG_RETURN_IF_ERROR(TakeFromArchive(*log, UINT64_MAX));
    }
    return absl::OkStatus();
  }

  // Ids are handed out in order, so an unknown one tells of lost creations.
  const Log* FindOrAdopt(uint64_t id) {
    uint64_t last = state_.counters().last_log_id;
    if (last == 0) last = id - id % engine::kFirstNumberStep;
    for (uint64_t next = last + 1; next <= id && id - last <= lost_entries_;
         ++next) {
      Adopt(next);
    }
    return state_.FindById(id);
  }

  void Adopt(uint64_t id) {
    std::string name = StandInName(id);
    while (state_.FindByName(name) != nullptr) name += '_';
    Complain(absl::StrFormat(
        "the name and settings of the log with id %d are lost: it is called %s",
        id, Quote(name)));
    damage_.rewinds = true;
    undecided_.insert(id);
    Apply(engine::CreateLogEntry{id, name, engine::StoredSettings::From({})});
  }

  void DecideKeys(const Log& log, bool index_keys) {
    if (undecided_.erase(state_.Row(log).id) != 0)
      SetIndexKeys(log, index_keys);
  }
  void SetIndexKeys(const Log& log, bool index_keys) {
    engine::StoredSettings settings = state_.Row(log).settings;
    settings.index_keys = index_keys;
    Apply(engine::UpdateLogEntry{state_.Row(log).id, settings});
  }

  OfflineStore& store_;
  engine::State& state_;
  engine::Catalog& catalog_;
  JournalDamage damage_;
  uint64_t max_entry_records_ = 0;
  uint64_t lost_entries_ = 0;
  uint64_t explained_ = 0;  // Those that are known to have been lone appends.
  // The rest are by log id.
  // What a damaged entry says it held, unless a later append tells better.
  std::map<uint64_t, engine::AppendFields> heads_;
  std::set<uint64_t> open_gaps_;  // No append has followed them yet.
  std::set<uint64_t> shifted_;    // The journal's offsets no longer hold.
  std::set<uint64_t> undecided_;  // Nothing shows yet if they index keys.
};

}  // namespace

absl::StatusOr<JournalDamage> Salvage(OfflineStore& store) {
  return Salvager(store).Run();
}

}  // namespace firmlog::tools
