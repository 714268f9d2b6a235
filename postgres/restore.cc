#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "postgres/commands.h"
#include "postgres/failures.h"
#include "postgres/wal_log.h"

namespace firmlog::postgres {
namespace {

struct RestoreOptions {
  std::string log;
  FileName file;
  std::filesystem::path path;
};

absl::Status NotInLog(const FileName& file) {
  return NoSuchFile("the log has no " + file.text);
}

// A file of the cluster that is recovering, or an empty path if the restore is
// for none.
std::filesystem::path InCluster(const RestoreOptions& options,
                                const std::string& name) {
  const std::filesystem::path folder = options.path.parent_path();
  if (folder.filename() != "pg_wal" ||
      options.path.filename() != "RECOVERYXLOG") {
    return {};
  }
  return folder.parent_path() / name;
}

std::ifstream OwnCopy(const RestoreOptions& options) {
  return std::ifstream(InCluster(options, "pg_wal/" + options.file.text));
}

// Whether both have `size` bytes, and the same.
bool BeginAlike(std::istream& left, std::istream& right, size_t size) {
  std::string ours(size_t{64} << 10, '\0');
  std::string theirs = ours;
  for (; size > 0 && left && right && ours == theirs;
       size -= std::min(size, ours.size())) {
    const auto count =
        static_cast<std::streamsize>(std::min(size, ours.size()));
    left.read(ours.data(), count);
    right.read(theirs.data(), count);
  }
  return left && right && ours == theirs;
}

absl::Status Missing(const Cluster& cluster, Timeline timeline,
                     Position position) {
  return absl::DataLossError(absl::StrFormat(
      "the log has lost the WAL from %s, in %s", FormatPosition(position),
      cluster.SegmentName(timeline, position)));
}

// The file appears whole or not at all.
absl::Status Save(const std::filesystem::path& path,
                  const std::function<absl::Status(std::iostream&)>& fill) {
  const std::string scratch = path.native() + ".part";
  const absl::Cleanup tidy = [&scratch] { std::remove(scratch.c_str()); };
  umask(S_IRWXG | S_IRWXO);
  std::fstream file(scratch, std::ios::in | std::ios::out | std::ios::trunc);
  if (file) FIRMLOG_RETURN_IF_ERROR(fill(file));
  if (file) file.close();
  if (file && std::rename(scratch.c_str(), path.c_str()) == 0) {
    return absl::OkStatus();
  }
  return absl::InternalError(
      absl::StrFormat("cannot write %s: %s", path.native(),
                      std::generic_category().message(errno)));
}

// Writes the segment whose last piece is `last`, from its start up to `until`
// or the end of its timeline. Returns how far it came.
absl::StatusOr<Position> CopySegment(const WalLog& log, const Piece& last,
                                     Position until, std::ostream& out) {
  Position done = last.cluster.SegmentStart(last.start);
  if (last.parent != 0) {
    FIRMLOG_ASSIGN_OR_RETURN(const auto first,
                             log.First({.from_lsn = last.first_lsn}));
    FIRMLOG_ASSIGN_OR_RETURN(const auto parent, log.LastOf(last.parent, done));
    if (!parent.has_value()) return Missing(last.cluster, last.parent, done);
    FIRMLOG_ASSIGN_OR_RETURN(
        done, CopySegment(log, *parent,
                          std::min(until, first.value_or(last).start), out));
  }
  if (done == until) return done;
  // An unfinished segment is read on, in case damage has hidden its end.
  const ReadOptions range{.from_lsn = last.first_lsn,
                          .end_lsn = last.end() >= until ? last.lsn + 1 : 0};
  FIRMLOG_ASSIGN_OR_RETURN(
      const auto stop, log.Find(range, [&](const Piece& piece) {
        if (piece.timeline != last.timeline || piece.start != done) return true;
        done = std::min(until, piece.end());
        out.write(piece.bytes.data(),
                  static_cast<std::streamsize>(done - piece.start));
        return done == until;
      }));
  const bool has_hole =
      done < until && stop.has_value() && stop->timeline == last.timeline;
  if (has_hole || done < std::min(until, last.end())) {
    return Missing(last.cluster, last.timeline, done);
  }
  return done;
}

// PostgreSQL takes a missing segment for the end of the WAL. That must be true.
absl::Status ExplainAbsence(const WalLog& log, const RestoreOptions& options,
                            Position start) {
  const FileName& file = options.file;
  FIRMLOG_ASSIGN_OR_RETURN(const Piece oldest, log.Oldest());
  if (file.text < oldest.SegmentName()) {
    // A standby replays its own files when it starts, and never takes a missing
    // one for the end.
    if (std::ifstream(InCluster(options, "standby.signal")) &&
        OwnCopy(options)) {
      return NotInLog(file);
    }
    return Mismatch(absl::StrFormat(
        "%s was trimmed, or is older than the log, which begins with %s. Use a "
        "later base backup",
        file.text, oldest.SegmentName()));
  }
  FIRMLOG_ASSIGN_OR_RETURN(const auto previous,
                           log.LastOf(file.timeline, start - 1));
  const uint64_t end_lsn = log.info().next_lsn;
  if (!previous.has_value() || previous->lsn >= end_lsn) return NotInLog(file);
  FIRMLOG_ASSIGN_OR_RETURN(
      const auto next,
      log.First({.from_lsn = previous->lsn + 1, .end_lsn = end_lsn}));
  return next.has_value() && next->timeline == file.timeline
             ? Missing(oldest.cluster, file.timeline, previous->end())
             : NotInLog(file);
}

// PostgreSQL would take another cluster's segment for the end of the WAL too.
absl::Status CheckOwner(const WalLog& log, const RestoreOptions& options) {
  const uint64_t ours = log.last().value().cluster.id;
  uint64_t theirs = ours;
  std::ifstream(InCluster(options, "global/pg_control"))
      .read(reinterpret_cast<char*>(&theirs), sizeof(theirs));
  if (theirs == ours) return absl::OkStatus();
  return Mismatch(absl::StrFormat(
      "the log %s holds another cluster's WAL: that of system %d, not %d",
      Quote(log.info().name), ours, theirs));
}

absl::Status RestoreHistory(const WalLog& log, const RestoreOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto history,
                           log.History(options.file.timeline));
  if (!history.has_value()) return NotInLog(options.file);
  return Save(options.path, [&history](std::ostream& out) {
    out << history->body;
    return absl::OkStatus();
  });
}

absl::Status RestoreSegment(const WalLog& log, const RestoreOptions& options) {
  const Cluster& cluster = log.last().value().cluster;
  FIRMLOG_ASSIGN_OR_RETURN(const Position start, cluster.StartOf(options.file));
  FIRMLOG_ASSIGN_OR_RETURN(const auto last,
                           log.LastOf(options.file.timeline, start));
  if (!last.has_value()) return ExplainAbsence(log, options, start);
  return Save(options.path, [&](std::iostream& out) -> absl::Status {
    const Position end = cluster.SegmentEnd(start);
    FIRMLOG_ASSIGN_OR_RETURN(const Position done,
                             CopySegment(log, *last, end, out));
    // This file would replace the cluster's own, which may have more.
    if (std::ifstream own = OwnCopy(options); own && done < end) {
      if (BeginAlike(out.seekg(0), own, done - start)) {
        return NoSuchFile("pg_wal has all that the log has of " +
                          options.file.text);
      }
      out.seekp(0, std::ios::end);
    }
    // Not a hole: PostgreSQL reuses the file, and counts on its space.
    const std::string zeros(size_t{64} << 10, '\0');
    for (Position at = done; at < end; at += zeros.size()) {
      out << std::string_view(zeros).substr(0, end - at);
    }
    return absl::OkStatus();
  });
}

absl::Status Restore(const cli::Globals& given, const RestoreOptions& options) {
  // A failure stops the recovery, so it waits out a daemon's restart.
  cli::Globals globals = given;
  globals.timeout_given = true;
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, cli::Connect(globals));
  FIRMLOG_ASSIGN_OR_RETURN(const WalLog log,
                           WalLog::OpenWithWal(*client, options.log));
  FIRMLOG_RETURN_IF_ERROR(CheckOwner(log, options));
  return options.file.is_history ? RestoreHistory(log, options)
                                 : RestoreSegment(log, options);
}

}  // namespace

void AddRestoreCommand(cli::Command& program) {
  cli::Command& command = program.Add(
      "restore", "Rebuild a segment or history file; for restore_command");
  RestoreOptions& options = command.Runs(Restore);
  command.LogArgument(options.log);
  command.Argument("FILE", "Its name: %f",
                   cli::Into(options.file, FileName::Parse));
  command.Argument("PATH", "Where to put it: %p",
                   [&options](std::string_view path) {
                     options.path = path;
                     return cli::CheckPath(path);
                   });
}

}  // namespace firmlog::postgres
