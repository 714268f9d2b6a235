// The cursor of `firmlog read`.

#ifndef FIRMLOG_CLI_OWNED_CURSOR_H_
#define FIRMLOG_CLI_OWNED_CURSOR_H_

#include <chrono>
#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/strings/str_format.h"
#include "command/interrupt.h"
#include "command/output.h"
#include "firmlog/client.h"
#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::cli {

// A cursor that this process alone moves. It borrows the client and the names.
class OwnedCursor {
 public:
  // Creates the cursor at the oldest record if it is new.
  static absl::StatusOr<OwnedCursor> Open(Client& client, std::string_view log,
                                          std::string_view name) {
    FIRMLOG_ASSIGN_OR_RETURN(const LogInfo info, client.DescribeLog(log));
    const LogRef bound(log, info.id);
    auto cursor = client.GetCursor(bound, name);
    if (HasReason(cursor.status(), Reason::kCursorNotFound)) {
      cursor = client.SetCursor(bound, name, {.expected_next_lsn = 0});
    }
    FIRMLOG_RETURN_IF_ERROR(cursor.status());
    return OwnedCursor(client, bound, name, cursor->next_lsn);
  }

  LogRef log() const { return log_; }
  uint64_t next_lsn() const { return next_lsn_; }

  // A long read commits now and then, so that a crash repeats little of it.
  bool Stale() const {
    return std::chrono::steady_clock::now() - committed_at_ >
           std::chrono::seconds(1);
  }

  // Everything below `next_lsn` must have been taken from standard output.
  absl::Status Commit(uint64_t next_lsn) {
    if (next_lsn <= next_lsn_) return absl::OkStatus();
    // The cursor is durable, so a file has to be first.
    absl::Status status = SyncOut();
    if (status.ok()) status = CompareAndSet(next_lsn);
    if (!status.ok()) {
      return WithNote(
          status,
          absl::StrFormat("could not move cursor %s from LSN %d to %d, so "
                          "those records may be read again",
                          Quote(name_), next_lsn_, next_lsn));
    }
    next_lsn_ = next_lsn;
    committed_at_ = std::chrono::steady_clock::now();
    return absl::OkStatus();
  }

 private:
  OwnedCursor(Client& client, LogRef log, std::string_view name,
              uint64_t next_lsn)
      : client_(&client), log_(log), name_(name), next_lsn_(next_lsn) {}

  absl::Status CompareAndSet(uint64_t next_lsn) {
    const CursorUpdate update{next_lsn, next_lsn_};
    absl::Status status = client_->SetCursor(log_, name_, update).status();
    if (status.ok() || Interrupted()) return status;
    // The daemon may be restarting, or its group failing over, and may have
    // made the change before that.
    const bool maybe_moved = DetailOf(status).outcome == Outcome::kUnknown;
    const bool deposed = HasReason(status, Reason::kNotLeader) ||
                         HasReason(status, Reason::kTooFewReplicas);
    if (!HasReason(status, Reason::kUnavailable) && !(deposed && maybe_moved)) {
      return status;
    }
    status = client_->SetCursor(log_, name_, update).status();
    const bool moved = maybe_moved && HasReason(status, Reason::kConflict) &&
                       DetailOf(status).actual == next_lsn;
    return moved ? absl::OkStatus() : status;
  }

  Client* client_;
  LogRef log_;
  std::string_view name_;
  uint64_t next_lsn_;
  std::chrono::steady_clock::time_point committed_at_ =
      std::chrono::steady_clock::now();
};

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_OWNED_CURSOR_H_
