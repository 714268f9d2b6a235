// A stopped store or a backup, opened for reading however damaged it is.

#ifndef FIRMLOG_SERVER_TOOLS_OFFLINE_STORE_H_
#define FIRMLOG_SERVER_TOOLS_OFFLINE_STORE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "pmem/control_block.h"
#include "pmem/page_store.h"
#include "server/engine/archive/archive_recovery.h"
#include "server/engine/archive/catalog.h"
#include "server/engine/archive/readable_archive.h"
#include "server/engine/state/state.h"
#include "server/engine/store/store_files.h"
#include "server/tools/manifest.h"

namespace firmlog::tools {

// What has been lost after the checkpoint.
struct JournalDamage {
  void LoseEnd(std::string problem) {
    problems.push_back(std::move(problem));
    DoubtEnd();
  }
  void DoubtEnd() {
    end_lost = rewinds = true;
    complete.clear();
  }

  std::vector<std::string> problems;
  // The journal's files that have to do with it.
  std::set<std::string> paths;
  // By log: where the records begin that came back from the archive, or not at
  // all.
  std::map<uint64_t, uint64_t> first_lost_lsn;
  // Some entries may have been anything, so the state has gone back in time.
  bool rewinds = false;
  bool end_lost = false;  // Any number of the last entries, at that.
  // The logs whose ends are certain even so.
  std::set<uint64_t> complete;
};

// Opening writes nothing. The journal's records are held in memory. One thread.
class OfflineStore {
 public:
  // `options.data_dir` holds a store or a backup, which stays locked. `medium`
  // must outlive the result. Without `options.tier.connect`, what is only in a
  // bucket is passed over.
  static absl::StatusOr<std::unique_ptr<OfflineStore>> Open(
      pmem::Medium& medium, const engine::Options& options,
      const engine::Tuning& tuning = {});
  static absl::StatusOr<std::unique_ptr<OfflineStore>> FromBackup(
      pmem::Medium& medium, const std::string& directory, Manifest manifest,
      const engine::TierOptions& tier = {});
  // The first of two steps, for a repair. `files` has no journal lock yet. To
  // the two above, an unreadable block of the archive is damage.
  static absl::StatusOr<std::unique_ptr<OfflineStore>> FromCheckpoint(
      pmem::Medium& medium, engine::StoreFiles files,
      const engine::Tuning& tuning, const engine::TierOptions& tier,
      engine::Unreadable unreadable = engine::Unreadable::kFails);
  // The second: finds the archive's files, and salvages the journal.
  absl::Status LoadRecords();

  // In order of name. Their files cover them: what is missing reads as damage.
  std::vector<engine::LogView> Logs() const;
  engine::LogView ViewOf(const engine::State::Log& log) const {
    return engine::ViewOf(files_.id, state_->Row(log));
  }
  // `log`, less what it passes over.
  std::vector<engine::LogView> PartsInReach(const engine::LogView& log) const;
  // The archive's files as they were found.
  const engine::FoundSegments& found() const { return found_; }
  JournalDamage& journal_damage() { return journal_damage_; }

  pmem::Medium& medium() { return segments().medium(); }
  const engine::SegmentStore& segments() const { return archive_.segments(); }
  const engine::Tuning& tuning() const { return tuning_; }
  const engine::StoreFiles& files() const { return files_; }
  engine::Catalog& catalog() { return catalog_; }
  engine::State& state() { return *state_; }
  engine::ReadableArchive& archive() { return archive_; }
  // A backup has neither.
  pmem::ControlBlock& control_block() { return *control_block_; }
  pmem::PageStore& page_store() { return *page_store_; }

 private:
  OfflineStore(pmem::Medium& medium, engine::StoreFiles files,
               const engine::Tuning& tuning, const engine::TierOptions& tier,
               engine::Unreadable unreadable);

  void CoverLogs();

  const engine::Options options_;
  const engine::Tuning tuning_;
  engine::StoreFiles files_;
  engine::Signals signals_{options_};
  engine::Catalog catalog_;
  engine::ReadableArchive archive_;
  std::optional<pmem::ControlBlock> control_block_;
  std::unique_ptr<pmem::PageStore> page_store_;
  std::unique_ptr<engine::State> state_;
  engine::FoundSegments found_;
  JournalDamage journal_damage_;
};

// Then the segments say all that the archive knows, whatever else they hold.
absl::Status WriteTailsToSegments(pmem::Medium& medium,
                                  const engine::StoreFiles& files);

}  // namespace firmlog::tools

#endif  // FIRMLOG_SERVER_TOOLS_OFFLINE_STORE_H_
