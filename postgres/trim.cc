#include <algorithm>
#include <chrono>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "command/output.h"
#include "pmem/check.h"
#include "postgres/commands.h"
#include "postgres/wal_log.h"

namespace firmlog::postgres {
namespace {

struct TrimOptions {
  std::string log;
  FileName before;
};

// As pg_archivecleanup does, it takes a backup's history file for its segment.
absl::StatusOr<FileName> ParseBefore(std::string_view text) {
  const bool has_suffix =
      text.ends_with(".backup") || text.ends_with(".partial");
  return FileName::Parse(has_suffix ? text.substr(0, text.find('.')) : text);
}

// The first record that restoring the segment of `piece` reads.
absl::StatusOr<uint64_t> FirstNeeded(const WalLog& log, const Piece& piece) {
  if (piece.parent == 0) return piece.first_lsn;
  FIRMLOG_ASSIGN_OR_RETURN(const auto parent,
                           log.LastOf(piece.parent, piece.start));
  return parent.has_value() ? FirstNeeded(log, *parent) : piece.first_lsn;
}

// The first record that `file` or any later one needs.
absl::StatusOr<uint64_t> FirstToKeep(const WalLog& log, const FileName& file) {
  const Piece& last = log.last().value();
  FIRMLOG_ASSIGN_OR_RETURN(const Position start, last.cluster.StartOf(file));
  FIRMLOG_ASSIGN_OR_RETURN(const auto kept, log.LastOf(file.timeline, start));
  if (!kept.has_value()) {
    FIRMLOG_ASSIGN_OR_RETURN(const Piece oldest, log.Oldest());
    if (file.text < oldest.SegmentName()) return log.info().first_lsn;
    return cli::BadUsage(absl::StrFormat(
        "the log has no segment %s; its first is %s and its last is %s",
        file.text, oldest.SegmentName(), last.SegmentName()));
  }
  FIRMLOG_ASSIGN_OR_RETURN(uint64_t lsn, FirstNeeded(log, *kept));
  // A later timeline may have begun at an earlier position.
  for (Timeline timeline = last.timeline; timeline > file.timeline;
       --timeline) {
    FIRMLOG_ASSIGN_OR_RETURN(const auto history, log.History(timeline));
    if (!history.has_value()) continue;
    FIRMLOG_ASSIGN_OR_RETURN(const auto spans,
                             ParseHistory(timeline, history->body));
    FIRMLOG_ASSIGN_OR_RETURN(const auto first,
                             log.LastOf(timeline, spans.back().begin));
    if (!first.has_value()) continue;
    FIRMLOG_ASSIGN_OR_RETURN(const uint64_t needed, FirstNeeded(log, *first));
    lsn = std::min(lsn, needed);
  }
  return lsn;
}

absl::StatusOr<std::vector<Record>> HistoriesBefore(const WalLog& log,
                                                    uint64_t lsn) {
  std::vector<Record> histories;
  for (Timeline timeline = log.last().value().timeline; timeline > 1;
       --timeline) {
    // A trim is the way to be rid of damage.
    FIRMLOG_ASSIGN_OR_RETURN(auto history, log.IntactHistory(timeline));
    if (history.has_value() && history->lsn < lsn) {
      histories.push_back(*std::move(history));
    }
  }
  return histories;
}

// Takes off those that it has stored.
absl::Status AppendAgain(Client& client, const WalLog& log,
                         std::vector<Record>& records) {
  for (; !records.empty(); records.pop_back()) {
    FIRMLOG_RETURN_IF_ERROR(
        client
            .Append(log.ref(), Records(records.back().body, records.back().key),
                    {.fence_token = log.info().fence_token})
            .status());
  }
  return absl::OkStatus();
}

// The history files move to the log's end first, unless only the trim makes
// room for them. No recovery of what is left depends on them.
absl::StatusOr<TrimResult> TrimAllButHistories(Client& client,
                                               const WalLog& log,
                                               uint64_t lsn) {
  constexpr int kTries = 100;
  constexpr std::chrono::milliseconds kPause(100);
  FIRMLOG_ASSIGN_OR_RETURN(auto histories, HistoriesBefore(log, lsn));
  absl::Status moved = AppendAgain(client, log, histories);
  if (!absl::IsResourceExhausted(moved)) FIRMLOG_RETURN_IF_ERROR(moved);
  FIRMLOG_ASSIGN_OR_RETURN(TrimResult trimmed,
                           client.Trim(log.ref(), lsn, log.info().fence_token));
  for (int i = 0; i < kTries && absl::IsResourceExhausted(moved); ++i) {
    std::this_thread::sleep_for(kPause);
    moved = AppendAgain(client, log, histories);
  }
  if (moved.ok()) return trimmed;
  return cli::WithNote(moved, "the log is trimmed, of its history files too");
}

absl::Status Trim(const cli::Globals& globals, const TrimOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, cli::Connect(globals));
  FIRMLOG_ASSIGN_OR_RETURN(const WalLog log,
                           WalLog::OpenWithWal(*client, options.log));
  FIRMLOG_ASSIGN_OR_RETURN(const uint64_t lsn,
                           FirstToKeep(log, options.before));
  FIRMLOG_ASSIGN_OR_RETURN(const TrimResult trimmed,
                           TrimAllButHistories(*client, log, lsn));
  FIRMLOG_ASSIGN_OR_RETURN(const Piece oldest, log.Oldest());
  const std::string name = oldest.SegmentName();
  const std::string& holder = trimmed.held_by;
  return cli::PrintBrief(
      globals,
      {cli::Field::Text("first_file", name),
       cli::Field::Number("first_lsn", trimmed.first_lsn),
       cli::Field::Text("held_by", holder)},
      "the log begins with " + name +
          (holder.empty() ? "" : ", which is held by " + holder));
}

}  // namespace

void AddTrimCommand(cli::Command& program) {
  cli::Command& command =
      program.Add("trim", "Drop old segments, and keep the history files");
  TrimOptions& options = command.Runs(Trim);
  command.LogArgument(options.log);
  command.Option("--before", "WAL_FILE",
                 "The first segment to keep: the one that the oldest base "
                 "backup's backup_label names",
                 cli::Into(options.before, ParseBefore), cli::Occurs::kOnce);
}

}  // namespace firmlog::postgres
