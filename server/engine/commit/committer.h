// Commits entries, and so lets the archive have them. A single node commits
// what is durable; a member, what its group has stored.

#ifndef FIRMLOG_SERVER_ENGINE_COMMIT_COMMITTER_H_
#define FIRMLOG_SERVER_ENGINE_COMMIT_COMMITTER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>

#include "server/engine/base/signals.h"
#include "server/engine/base/tuning.h"
#include "server/engine/format/entry_format.h"
#include "server/engine/journal/journal.h"

namespace firmlog::engine {

// Sequencer thread only.
class Committer {
 public:
  // `journal` and `signals` must outlive it.
  Committer(Journal& journal, const Tuning& tuning, Signals& signals)
      : journal_(journal),
        signals_(signals),
        archiver_step_bytes_(tuning.journal_buffer_bytes /
                             (journal.byte_addressable() ? 64 : 8)) {}

  // Takes effect up to what is durable.
  void Commit(uint64_t sequence) {
    sequence = std::min(sequence, journal_.durable_sequence());
    if (sequence <= journal_.committed_sequence()) return;
    committed_ = journal_.CommitThrough(sequence);
  }

  // Wakes the archiver, if it has enough to do or somebody waits for it. That
  // takes time, so it comes after the answers.
  void Announce() {
    if (seen_ == committed_) return;
    // A reader that starts to watch after this has looked must see the commit.
    journal_.PublishCommits();
    const auto entries =
        journal_.StillBuffered(std::exchange(seen_, committed_), committed_);
    if (committed_ - announced_ >= archiver_step_bytes_ ||
        !entries.has_value() || AreAwaited(*entries)) {
      announced_ = committed_;
      signals_.archiver.Wake();
    }
  }

 private:
  bool AreAwaited(std::string_view entries) const {
    while (const auto stored = pmem::TakeEntry(entries)) {
      const Entry entry = *DecodeEntry(stored->payload);
      const std::span<const AppendEntry> appends = AppendsIn(entry);
      if (appends.empty() && !std::holds_alternative<AtomicEntry>(entry))
        return true;
      for (const AppendEntry& append : appends) {
        if (signals_.readers.watchers(append.fields.log_id).load() != 0)
          return true;
      }
    }
    return false;
  }

  Journal& journal_;
  Signals& signals_;
  // Where answers are quick, the archiver's turns are short: it may take a
  // spinning side's CPU, and must be done before the other side goes to sleep,
  // or the two end up sharing one.
  const size_t archiver_step_bytes_;
  // Places in the journal's buffer.
  uint64_t committed_ = 0;
  uint64_t seen_ = 0;       // By Announce().
  uint64_t announced_ = 0;  // When it last woke the archiver.
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_COMMIT_COMMITTER_H_
