// A log that holds a cluster's WAL. docs/format.md describes its records.

#ifndef FIRMLOG_POSTGRES_WAL_LOG_H_
#define FIRMLOG_POSTGRES_WAL_LOG_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "firmlog/client.h"
#include "postgres/wal.h"

namespace firmlog::postgres {

// Where some bytes of a segment belong.
struct Place {
  std::string SegmentName() const {
    return cluster.SegmentName(timeline, start);
  }

  Cluster cluster;
  Timeline timeline = 0;
  Position start = 0;
  // Of the segment's first piece.
  uint64_t first_lsn = 0;
  // If not 0, the timeline began within this segment, and the bytes before that
  // are those of this one.
  Timeline parent = 0;
};

// One record of WAL.
struct Piece : Place {
  Position end() const { return start + bytes.size(); }

  uint64_t lsn = 0;
  std::string bytes;
};

absl::Status AddPiece(const Place& place, std::string_view bytes,
                      RecordBatch& batch);
absl::Status AddHistory(Timeline timeline, std::string_view history,
                        RecordBatch& batch);

// Finds pieces and history files. It borrows its client. One thread.
class WalLog {
 public:
  static absl::StatusOr<WalLog> Open(Client& client, std::string_view name);
  // The same, for a log that must not be empty.
  static absl::StatusOr<WalLog> OpenWithWal(Client& client,
                                            std::string_view name);

  // All three as they were at the opening. The last piece is the last that can
  // be read: only an empty log has none.
  const LogInfo& info() const { return info_; }
  const std::optional<Piece>& last() const { return last_; }
  // What has made any later ones unreadable.
  const absl::Status& damage() const { return damage_; }

  LogRef ref() const { return {info_.name, info_.id}; }

  // The log must not be empty.
  absl::StatusOr<Piece> Oldest() const;
  // The last piece of the segment that has `position`.
  absl::StatusOr<std::optional<Piece>> LastOf(Timeline timeline,
                                              Position position) const;
  absl::StatusOr<std::optional<Record>> History(Timeline timeline) const;
  // The same, but a damaged one counts as absent.
  absl::StatusOr<std::optional<Record>> IntactHistory(Timeline timeline) const;
  // The first piece that a read gives and that `matches`, if one does.
  absl::StatusOr<std::optional<Piece>> Find(
      ReadOptions options,
      const std::function<bool(const Piece&)>& matches) const;
  absl::StatusOr<std::optional<Piece>> First(ReadOptions options) const;

 private:
  WalLog(Client& client, LogInfo info);

  Client* client_;
  LogInfo info_;
  std::optional<Piece> last_;
  absl::Status damage_;
};

}  // namespace firmlog::postgres

#endif  // FIRMLOG_POSTGRES_WAL_LOG_H_
