// Makes a member's store from its leader's snapshot.

#ifndef FIRMLOG_SERVER_REPLICATION_SEEDER_H_
#define FIRMLOG_SERVER_REPLICATION_SEEDER_H_

#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "pmem/check.h"
#include "server/engine/base/entropy.h"
#include "server/engine/format/levels.h"
#include "server/engine/snapshot/installer.h"
#include "server/engine/store/replica_file.h"

namespace firmlog::replication {

// It replaces any store of the group that is there, and the result is a new
// incarnation. `medium` must outlive it. One thread at a time.
class Seeder final : public engine::SnapshotSink {
 public:
  Seeder(pmem::Medium& medium, const engine::Options& options,
         uint64_t member_id, const engine::Tuning& tuning = {})
      : medium_(medium),
        journal_dir_(options.JournalDir()),
        member_id_(member_id),
        archive_block_bytes_(tuning.archive_block_bytes),
        seed_(tuning.seed),
        installer_(medium, options, tuning, /*replace=*/true) {}

  // See Installer::Keep().
  void Keep(const engine::Holdings& holdings) { installer_.Keep(holdings); }

  // In place of a snapshot, for a member that has no store: an empty one, which
  // can take part until its leader has it reseeded.
  absl::Status InstallEmpty(const pmem::StoreId& store) {
    FIRMLOG_RETURN_IF_ERROR(
        BeginWith(Empty(store), {}, {.promise = 1, .suspect = 1}));
    return Finish();
  }

  // A new store for a group that does not exist yet. From the moment that it
  // is there, it is marked as one that may be discarded if another is first.
  absl::Status InstallToFound() {
    FIRMLOG_RETURN_IF_ERROR(BeginWith(
        Empty(engine::Entropy(seed_).NextStoreId()), {}, {.made_to_found = 1}));
    return Finish();
  }

  // For Restart::kDiscard. It leaves an unfinished copy, which is no store.
  static absl::Status Discard(pmem::Medium& medium,
                              const engine::Options& options) {
    FIRMLOG_ASSIGN_OR_RETURN(engine::StoreFiles store,
                             engine::StoreFiles::OpenDataDir(medium, options));
    store.data_lock.reset();
    return engine::StoreFiles::BeginInstall(
               medium, options, store.id, store.archive_block_bytes,
               engine::kFirstLevel, /*replace=*/true)
        .status();
  }

  absl::Status Begin(const engine::SnapshotInfo& info, Pages pages) override {
    // An earlier leader may lack what the snapshot holds. Only a listed member
    // is told to copy, so one that is removed meanwhile must not join again.
    return BeginWith(info, std::move(pages),
                     {.promise = info.epoch,
                      .suspect = 1,
                      .registered = 1,
                      .committed = info.sequence});
  }
  absl::Status Write(const engine::SegmentPiece& piece,
                     std::string_view bytes) override {
    return installer_.Write(piece, bytes);
  }
  absl::Status WriteWhole(const engine::WholeFile& whole,
                          std::string bytes) override {
    return installer_.WriteWhole(whole, std::move(bytes));
  }
  absl::Status Finish() override { return installer_.Finish(); }

 private:
  engine::SnapshotInfo Empty(const pmem::StoreId& store) const {
    return {.store = store,
            .archive_block_bytes = archive_block_bytes_,
            .epoch = 1,
            .journal_bytes = engine::kDefaultJournalBytes};
  }
  absl::Status BeginWith(const engine::SnapshotInfo& info, Pages pages,
                         engine::ReplicaMarks marks) {
    FIRMLOG_RETURN_IF_ERROR(installer_.Begin(info, std::move(pages)));
    marks.member_id = member_id_;
    return engine::ReplicaFile::Create(medium_, journal_dir_, info.store,
                                       marks);
  }

  pmem::Medium& medium_;
  const std::string journal_dir_;
  const uint64_t member_id_;
  const uint64_t archive_block_bytes_;
  const std::optional<uint64_t> seed_;
  engine::Installer installer_;
};

}  // namespace firmlog::replication

#endif  // FIRMLOG_SERVER_REPLICATION_SEEDER_H_
