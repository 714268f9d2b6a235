#include "server/engine/state/row_checks.h"

#include <set>
#include <string_view>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "firmlog/names.h"
#include "server/engine/format/archive_format.h"
#include "server/engine/state/key_index.h"

namespace firmlog::engine {
namespace {

class RowChecker {
 public:
  RowChecker(const Counters& counters, uint32_t level)
      : counters_(counters), level_(level) {}

  // The logs' rows come first.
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
      case kEpochsRow:
        return CheckAs<EpochsRow>(row);
      case kLevelRow:
        return CheckAs<LevelRow>(row);
      case kKeyFloorRow:
        return CheckAs<KeyFloorRow>(row);
      case kKeyRow:
        return CheckKey(row);
      default:
        return false;
    }
  }

 private:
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
  std::set<std::tuple<RowKind, uint64_t, std::string_view>> names_;
};

}  // namespace

bool RowsAreConsistent(std::span<const std::unique_ptr<pmem::Page>> pages,
                       const Counters& counters) {
  RowChecker checker(counters, LevelOfPages(pages));
  for (const bool logs : {true, false}) {
    for (const auto& page : pages) {
      const uint16_t kind = RowHeap::KindOf(*page);
      const auto check = [&](std::string_view row) {
        return checker.Check(kind, row);
      };
      if ((kind == kLogRow) == logs && !RowHeap::AllRows(*page, check)) {
        return false;
      }
    }
  }
  return std::max(counters.last_log_id, counters.last_fence_token) <
         kMaxStoredNumber;
}

}  // namespace firmlog::engine
