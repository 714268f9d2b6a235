// Commits entries, and so lets the archive have them. A single node commits
// what is durable; a member, what its group has stored.

#ifndef FIRMLOG_SERVER_ENGINE_COMMIT_COMMITTER_H_
#define FIRMLOG_SERVER_ENGINE_COMMIT_COMMITTER_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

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
    std::string_view entries = journal_.CommitThrough(sequence);
    unannounced_bytes_ += entries.size();
    while (const auto stored = pmem::TakeEntry(entries)) {
      const Entry entry = *DecodeEntry(stored->payload);
      archiver_due_ |= AppendsIn(entry).empty();
      for (const AppendEntry& append : AppendsIn(entry)) {
        const uint64_t log_id = append.fields.log_id;
        if (grown_logs_.empty() || grown_logs_.back() != log_id) {
          grown_logs_.push_back(log_id);
        }
      }
    }
  }

  // Wakes the archiver, if it has enough to do or somebody waits for it. That
  // may take a system call, so it comes after the answers.
  void Announce() {
    if (grown_logs_.empty() && !archiver_due_) return;
    // A reader that starts to watch after this has looked must see the commit.
    journal_.PublishCommits();
    for (const uint64_t log_id : grown_logs_) {
      archiver_due_ |= signals_.readers.watchers(log_id).load() != 0;
    }
    grown_logs_.clear();
    if (std::exchange(archiver_due_, false) ||
        unannounced_bytes_ >= archiver_step_bytes_) {
      unannounced_bytes_ = 0;
      signals_.archiver.Wake();
    }
  }

 private:
  Journal& journal_;
  Signals& signals_;
  // Where answers are quick, the archiver's turns are short: it may take a
  // spinning side's CPU, and must be done before the other side goes to sleep,
  // or the two end up sharing one.
  const size_t archiver_step_bytes_;
  size_t unannounced_bytes_ = 0;
  std::vector<uint64_t> grown_logs_;  // Since the last Announce().
  bool archiver_due_ = false;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_COMMIT_COMMITTER_H_
