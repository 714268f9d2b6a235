#include "server/engine/state/row_checks.h"

#include <map>
#include <set>
#include <string_view>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "firmlog/names.h"
#include "server/engine/format/archive_format.h"
#include "server/engine/state/key_index.h"

namespace firmlog::engine {
namespace {

class RowChecker {
 public:
  RowChecker(const Counters& counters, uint32_t level)
      : counters_(counters), level_(level) {}

  // The logs' rows come first, and then the queues'.
  bool Check(uint16_t kind, std::string_view row) {
    switch (kind) {
      case kLogRow:
        return CheckAs<LogRow>(row);
      case kProducerRow:
        return CheckAs<ProducerRow>(row);
      case kCursorRow:
        return CheckAs<CursorRow>(row);
      case kClientRow:
        return CheckAs<ClientRow>(row);
      case kQueueRow:
        return CheckAs<QueueRow>(row);
      case kFinishedRow:
        return CheckAs<FinishedRow>(row);
      case kAttemptsRow:
        return CheckAs<AttemptsRow>(row);
      case kEpochsRow:
        return CheckAs<EpochsRow>(row);
      case kLevelRow:
        return CheckAs<LevelRow>(row);
      case kLineageRow:
        return row.size() == sizeof(LineageEntry) && level_ >= kCompressedLevel;
      case kKeyFloorRow:
        return CheckAs<KeyFloorRow>(row);
      case kNoteRow:
        return CheckAs<NoteRow>(row);
      case kLeadRow:
        return CheckAs<LeadRow>(row);
      case kKeyRow:
        return CheckKey(row);
      default:
        return false;
    }
  }

 private:
  struct Queue {
    uint64_t floor = 0;
    uint64_t log_end = 0;
    std::map<uint64_t, uint64_t> spans;  // Their beginnings, by their ends.
    absl::flat_hash_set<uint64_t> noted;
  };

  template <typename Row>
  bool CheckAs(std::string_view row) {
    return row.size() == sizeof(Row) &&
           Check(*reinterpret_cast<const Row*>(row.data()));
  }

  bool Check(const LogRow& log) {
    return log.id <= counters_.last_log_id &&
           log.fence_token <= counters_.last_fence_token &&
           IsNewName(kLogRow, 0, log.name, CheckLogName) &&
           log.first.lsn != 0 && IsRun(log.first, log.end) &&
           ends_.emplace(log.id, log.end).second;
  }
  bool Check(const ProducerRow& producer) {
    return (ends_.contains(producer.log_id) || MayBeDead(producer.log_id)) &&
           producer.batch_count != 0 &&
           producer.last_sequence < kMaxStoredNumber &&
           IsNewName(kProducerRow, producer.log_id, producer.name,
                     CheckProducerName);
  }
  bool Check(const CursorRow& cursor) {
    return ends_.contains(cursor.log_id) &&
           IsNewName(kCursorRow, cursor.log_id, cursor.name, CheckCursorName);
  }
  bool Check(const ClientRow& client) const {
    return level_ >= kAtomicLevel && client.count <= kReceiptsInRow &&
           client.serial < kMaxStoredNumber;
  }
  bool Check(const QueueRow& queue) {
    const auto end = ends_.find(queue.log_id);
    const StoredName& dead = queue.dead_letter_log;
    return level_ >= kQueueLevel && end != ends_.end() && queue.floor != 0 &&
           std::max(queue.floor, queue.passed) <= end->second.lsn &&
           std::max(queue.id, queue.term) <= counters_.last_fence_token &&
           queue.settings.IsValid() && dead.size <= dead.bytes.size() &&
           IsNewName(kQueueRow, queue.log_id, queue.name, CheckQueueName) &&
           queues_.emplace(queue.id, Queue{queue.floor, end->second.lsn})
               .second;
  }

  // A deleted queue's rows may remain, here and below.
  bool Check(const FinishedRow& row) {
    const auto found = queues_.find(row.queue_id);
    if (found == queues_.end())
      return row.queue_id <= counters_.last_fence_token;
    Queue& queue = found->second;
    // Spans are apart if the first to end after this one begins lies beyond it.
    const auto next = queue.spans.upper_bound(row.begin);
    const bool apart = next == queue.spans.end() || next->second >= row.end;
    queue.spans.emplace(row.end, row.begin);
    return apart && (row.begin | row.end) % FinishedRow::kSpan == 0 &&
           std::max(row.begin, queue.floor) < row.end &&
           row.end < queue.log_end + FinishedRow::kSpan &&
           (row.begin > queue.floor ||
            row.NextUnfinished(queue.floor) == queue.floor);
  }

  bool Check(const AttemptsRow& row) {
    const auto found = queues_.find(row.queue_id);
    if (found == queues_.end())
      return row.queue_id <= counters_.last_fence_token;
    return row.fields.IsValid() && row.fields.lsn != 0 &&
           row.fields.lsn < found->second.log_end &&
           found->second.noted.insert(row.fields.lsn).second;
  }

  static bool Check(const EpochsRow& epochs) {
    return epochs.count <= epochs.starts.size();
  }
  static bool Check(const LevelRow& row) { return row.level <= kLatestLevel; }
  bool CheckKey(std::string_view row) const {
    if (!KeyIndex::IsWholeRow(row)) return false;
    const auto key = pmem::Load<KeyRow>(row.data());
    const auto end = ends_.find(key.log_id);
    return end == ends_.end() ? MayBeDead(key.log_id)
                              : key.last.lsn < end->second.lsn;
  }
  bool Check(const KeyFloorRow& floor) {
    const auto end = ends_.find(floor.log_id);
    return end != ends_.end() && floor.lsn <= end->second.lsn &&
           names_.emplace(kKeyFloorRow, floor.log_id, "").second;
  }

  bool Check(const NoteRow& note) {
    return level_ >= kExtendedLevel && ends_.contains(note.log_id) &&
           note.size <= note.text.size() &&
           note.cursor.size <= note.cursor.bytes.size() &&
           notes_.emplace(note.log_id, note.cursor.view(), note.part).second;
  }
  bool Check(const LeadRow& lead) {
    return level_ >= kExtendedLevel && ends_.contains(lead.log_id) &&
           names_.emplace(kLeadRow, lead.log_id, "").second;
  }

  bool MayBeDead(uint64_t log_id) const {
    return level_ >= kSweepingLevel && log_id <= counters_.last_log_id;
  }

  bool IsNewName(RowKind kind, uint64_t log_id, const StoredName& name,
                 absl::Status (*check)(std::string_view)) {
    return name.size <= name.bytes.size() && check(name.view()).ok() &&
           names_.emplace(kind, log_id, name.view()).second;
  }

  const Counters counters_;
  const uint32_t level_;
  absl::flat_hash_map<uint64_t, Position> ends_;  // By log.
  std::map<uint64_t, Queue> queues_;              // By id.
  std::set<std::tuple<RowKind, uint64_t, std::string_view>> names_;
  std::set<std::tuple<uint64_t, std::string_view, uint32_t>> notes_;
};

}  // namespace

bool RowsAreConsistent(std::span<const std::unique_ptr<pmem::Page>> pages,
                       const Counters& counters) {
  RowChecker checker(counters, LevelOfPages(pages));
  for (const int round : {0, 1, 2}) {
    for (const auto& page : pages) {
      const uint16_t kind = RowHeap::KindOf(*page);
      const auto check = [&](std::string_view row) {
        return checker.Check(kind, row);
      };
      const int due = kind == kLogRow ? 0 : kind == kQueueRow ? 1 : 2;
      if (due == round && !RowHeap::AllRows(*page, check)) {
        return false;
      }
    }
  }
  return std::max(counters.last_log_id, counters.last_fence_token) <
         kMaxStoredNumber;
}

}  // namespace firmlog::engine
