// Makes a member's store from its leader's snapshot.

#ifndef FIRMLOG_SERVER_REPLICATION_SEEDER_H_
#define FIRMLOG_SERVER_REPLICATION_SEEDER_H_

#include <string>
#include <string_view>
#include <utility>

#include "pmem/check.h"
#include "server/engine/replica_file.h"
#include "server/engine/snapshot.h"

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
        installer_(medium, options, tuning, /*replace=*/true) {}

  // See Installer::Keep().
  void Keep(const engine::Holdings& holdings) { installer_.Keep(holdings); }

  // In place of a snapshot, for a member that has no store: an empty one, which
  // can take part until its leader has it reseeded.
  absl::Status InstallEmpty(const pmem::StoreId& store) {
    FIRMLOG_RETURN_IF_ERROR(
        Begin({.store = store,
               .archive_block_bytes = archive_block_bytes_,
               .epoch = 1,
               .journal_bytes = engine::kDefaultJournalBytes},
              {}));
    return Finish();
  }

  absl::Status Begin(const engine::SnapshotInfo& info, Pages pages) override {
    FIRMLOG_RETURN_IF_ERROR(installer_.Begin(info, std::move(pages)));
    // An earlier leader may lack what the snapshot holds.
    return engine::ReplicaFile::Create(medium_, journal_dir_, info.store,
                                       {.member_id = member_id_,
                                        .promise = info.epoch,
                                        .suspect = 1,
                                        .committed = info.sequence});
  }
  absl::Status Write(const engine::FilePiece& piece,
                     std::string_view bytes) override {
    return installer_.Write(piece, bytes);
  }
  absl::Status Finish() override { return installer_.Finish(); }

 private:
  pmem::Medium& medium_;
  const std::string journal_dir_;
  const uint64_t member_id_;
  const uint64_t archive_block_bytes_;
  engine::Installer installer_;
};

}  // namespace firmlog::replication

#endif  // FIRMLOG_SERVER_REPLICATION_SEEDER_H_
