// Finds the journal's end after a restart, and makes it safe to append there.

#ifndef FIRMLOG_SERVER_ENGINE_JOURNAL_JOURNAL_RECOVERY_H_
#define FIRMLOG_SERVER_ENGINE_JOURNAL_JOURNAL_RECOVERY_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "pmem/poplog_reader.h"
#include "server/engine/format/entry_format.h"
#include "server/engine/journal/journal_files.h"
#include "server/engine/state/state.h"

namespace firmlog::engine {

// One thread. The arguments must outlive it.
class JournalRecovery {
 public:
  // Is given each entry after the state has taken it.
  using Sink = absl::FunctionRef<void(const pmem::Entry&)>;

  // `state` is that of `control`'s checkpoint.
  JournalRecovery(const JournalFiles& files, const Control& control,
                  State& state);

  // Replays the entries after the checkpoint, or reports corruption. Writes
  // nothing.
  absl::Status Replay(Sink sink);

  // Makes the tail durable and erases what lies behind it. It may replay more,
  // and may itself be interrupted anywhere. The checkpoint must be durable.
  absl::Status Seal(Sink sink);

  // Before Replay(): the entries after `sequence`, which end at `end_position`,
  // are to be erased.
  void CutAfter(uint64_t sequence, uint64_t end_position) {
    cut_ = {end_position, sequence};
  }

  JournalPoint tail() const { return tail_; }
  // After Replay(): there are signs of more entries. Torn or rotted, who knows.
  bool tail_is_damaged() const { return tail_is_damaged_; }
  // After Seal(): what Control::cuts must hold before anything is appended.
  absl::StatusOr<decltype(Control::cuts)> Cuts() const;

 private:
  struct Place {
    uint64_t section;
    uint64_t offset;
  };
  // What lies past the tail.
  struct Remains {
    bool any = false;
    uint64_t durable_sequence = 0;  // The highest that an intact entry claims.
    std::vector<AppendFields> appends;  // The first of each log.
  };

  std::vector<Place> PlacesAfterTail() const;
  void Visit(uint64_t section);
  absl::Status ReplayToEnd(Sink sink);
  absl::StatusOr<Remains> SearchPastTail();
  absl::Status ReportDamage(const Remains& remains);
  absl::StatusOr<bool> HasEntryRemnant();
  absl::Status EraseAfterTail();
  absl::Status EraseCut();

  const JournalFiles& files_;
  const Control& control_;
  const uint64_t section_limit_;
  State& state_;
  pmem::PopLogReader reader_;
  std::optional<uint64_t> reader_section_;
  JournalPoint tail_;
  std::optional<JournalPoint> cut_;
  bool tail_is_damaged_ = false;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_JOURNAL_JOURNAL_RECOVERY_H_
