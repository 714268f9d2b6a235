// The commands that copy, check and mend a store's files. Only backup needs a
// daemon; the rest need it stopped.

#include <sys/stat.h>
#include <unistd.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cli/commands.h"
#include "cli/paths.h"
#include "cli/record_printer.h"
#include "command/output.h"
#include "firmlog/names.h"
#include "firmlog/units.h"
#include "pmem/check.h"
#include "server/s3/s3.h"
#include "server/tools/backup.h"
#include "server/tools/inspect.h"
#include "server/tools/move_journal.h"
#include "server/tools/rebuild.h"
#include "server/tools/repair.h"
#include "server/tools/restore.h"
#include "server/tools/standalone.h"

namespace firmlog::cli {
namespace {

struct RecoveryOptions {
  engine::Options store;
  std::string backup;
  std::string to;
  std::optional<uint64_t> journal_bytes;
  std::string log;
  uint64_t from_lsn = 0;
  bool new_journal = false;
  bool everything = false;
  bool skip_bucket = false;

  engine::Options StoreInReach() const {
    engine::Options options = store;
    if (skip_bucket) options.tier = {};
    return options;
  }
  tools::LogNames names;
};

absl::Status AddName(std::string_view text, tools::LogNames& names) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos) {
    return BadUsage(Quote(text) + " is not of the form ID=NAME");
  }
  FIRMLOG_ASSIGN_OR_RETURN(const uint64_t id,
                           ParsePositive(text.substr(0, equals)));
  names[id] = text.substr(equals + 1);
  return CheckLogName(names[id]);
}

tools::Progress ProgressOf(std::string verb) {
  return [verb = std::move(verb), line = std::make_shared<ProgressLine>()](
             uint64_t done, uint64_t total) {
    if (!line->Due()) return;
    line->Show(absl::StrFormat("%s %s of %s", verb, FormatSize(done),
                               FormatSize(total)));
  };
}

// Every medium reads what any other wrote.
absl::StatusOr<std::unique_ptr<pmem::Medium>> OpenAnyMedium() {
  return pmem::OpenMedium(pmem::MediumKind::kBlock, "/");
}

// Files are private, so the daemon could not open those made by another user.
absl::StatusOr<std::unique_ptr<pmem::Medium>> OpenAsOwner(
    const engine::Options& store) {
  struct stat info = {};
  if (stat(store.data_dir.c_str(), &info) != 0 || info.st_uid == geteuid()) {
    return OpenAnyMedium();
  }
  return Refusal(Reason::kPermissionDenied,
                 absl::StrFormat("%s belongs to user %d: run this as that user",
                                 store.data_dir, info.st_uid));
}

absl::Status Damaged(std::string_view message) {
  return Refusal(Reason::kCorrupt, message);
}

absl::Status PrintFindings(const Globals& globals,
                           const std::vector<tools::Finding>& findings) {
  for (const tools::Finding& finding : findings) {
    FIRMLOG_RETURN_IF_ERROR(
        PrintBrief(globals,
                   {Field::Text("kind", finding.KindName()),
                    Field::Text("log", finding.log),
                    Field::Number("first_lsn", finding.first_lsn),
                    Field::Number("end_lsn", finding.end_lsn),
                    Field::Text("detail", finding.detail)},
                   Field::Text("", finding.Describe()).text));
  }
  return absl::OkStatus();
}

void SayTotals(const tools::Report& report) {
  Say(absl::StrFormat("logs: %d, intact records: %d%s", report.log_count,
                      report.record_count,
                      report.damaged() ? "" : ", no damage"));
  if (report.unchecked_records != 0) {
    Say(absl::StrFormat("%d more are only in the bucket, and were not checked",
                        report.unchecked_records));
  }
}

absl::StatusOr<tools::Report> VerifyStore(pmem::Medium& medium,
                                          const engine::Options& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto store,
                           tools::OfflineStore::Open(medium, options));
  return tools::Verify(*store, ProgressOf("checked"));
}

absl::Status RunBackup(const Globals& globals, const RecoveryOptions& options) {
  FIRMLOG_RETURN_IF_ERROR(CheckBackupPlace(options.backup));
  FIRMLOG_ASSIGN_OR_RETURN(const auto client, Connect(globals));
  FIRMLOG_ASSIGN_OR_RETURN(const auto medium, OpenAnyMedium());
  if (const std::string doubt = medium->DoubtAbout(options.backup);
      !doubt.empty()) {
    Say("the backup may not survive a power cut: " + doubt);
  }
  const auto source = [&](std::span<const engine::HeldSegment> held,
                          const tools::ChunkTaker& take) {
    return client->Backup(
        {reinterpret_cast<const char*>(held.data()), held.size_bytes()}, take,
        {}, options.everything);
  };
  const auto result =
      tools::Backup(*medium, options.backup, source, ProgressOf("copied"));
  FIRMLOG_RETURN_IF_ERROR(result.status());
  FIRMLOG_RETURN_IF_ERROR(PrintFields(
      globals,
      {Field::Text("store_id", pmem::FormatStoreId(result->info.store)),
       Field::Time("time", result->info.time),
       Field::Number("log_count", result->log_count),
       Field::Size("stored_bytes", result->stored_bytes),
       Field::Size("copied_bytes", result->info.total_bytes),
       Field::Size("left_in_bucket_bytes", result->bucket_bytes)}));
  if (result->bucket_bytes != 0) {
    Say(absl::StrFormat(
        "%s of records are not in this backup, but only in %s, until the "
        "store's retention deletes them. To take them too, use --everything",
        FormatSize(result->bucket_bytes),
        absl::StrJoin(result->buckets, " and ")));
  }
  if (result->damage.empty()) return absl::OkStatus();
  for (const tools::Finding& finding : result->damage) Say(finding.Describe());
  return Damaged("the backup was made, but has copied damage from the store");
}

absl::Status RunRestore(const Globals& globals,
                        const RecoveryOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto medium, OpenAsOwner(options.store));
  FIRMLOG_RETURN_IF_ERROR(tools::CheckStandalone(*medium, options.store));
  FIRMLOG_RETURN_IF_ERROR(CheckOutsideStores(options.store.data_dir));
  // Restore() has its own words for that case.
  if (const std::string journal = options.store.JournalDir();
      !medium->IsSameDirectory(journal, options.backup)) {
    FIRMLOG_RETURN_IF_ERROR(CheckJournalPlace(journal, options.store.data_dir));
  }
  const auto info = tools::Restore(*medium, options.backup, options.store, {},
                                   ProgressOf("copied"));
  FIRMLOG_RETURN_IF_ERROR(info.status());
  FIRMLOG_ASSIGN_OR_RETURN(const tools::Report report,
                           VerifyStore(*medium, options.store));
  FIRMLOG_RETURN_IF_ERROR(PrintFields(
      globals, {Field::Text("store_id", pmem::FormatStoreId(info->store)),
                Field::Time("time", info->time),
                Field::Number("log_count", report.log_count),
                Field::Number("records", report.record_count +
                                             report.unchecked_records)}));
  if (report.unchecked_records != 0) {
    Say(absl::StrFormat(
        "%d records are only in the bucket, and were not checked. They belong "
        "to the original store until a daemon with --tier has copied them",
        report.unchecked_records));
  }
  if (!report.damaged()) return absl::OkStatus();
  for (const tools::Finding& finding : report.findings) Say(finding.Describe());
  return Damaged(
      "the store was made, but has copied damage from the backup: see "
      "'firmlog repair --help'");
}

absl::Status RunVerify(const Globals& globals, const RecoveryOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto medium, OpenAnyMedium());
  FIRMLOG_ASSIGN_OR_RETURN(const tools::Report report,
                           VerifyStore(*medium, options.StoreInReach()));
  FIRMLOG_RETURN_IF_ERROR(PrintFindings(globals, report.findings));
  SayTotals(report);
  return report.damaged() ? Damaged(options.store.data_dir + " is damaged")
                          : absl::OkStatus();
}

absl::Status RunRepair(const Globals& globals, const RecoveryOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto medium, OpenAsOwner(options.store));
  if (options.new_journal) {
    FIRMLOG_RETURN_IF_ERROR(
        tools::ReplaceJournal(*medium, options.store, options.names));
  } else if (!options.names.empty() || options.store.journal_bytes) {
    return BadUsage("--name and --journal-size go with --new-journal");
  }
  const auto result =
      tools::Repair(*medium, options.StoreInReach(), {}, ProgressOf("checked"));
  if (absl::IsDataLoss(result.status()) &&
      !pmem::IsUnreadable(result.status())) {
    return WithNote(
        result.status(),
        "restore a backup, or see --new-journal in 'firmlog repair --help'");
  }
  FIRMLOG_RETURN_IF_ERROR(result.status());
  FIRMLOG_RETURN_IF_ERROR(PrintFindings(globals, result->report.findings));
  SayTotals(result->report);
  if (!result->aside.empty()) {
    Say("repaired; the report and the damaged files are in " + result->aside);
  }
  return absl::OkStatus();
}

absl::Status RunStartOver(const Globals& globals,
                          const RecoveryOptions& options) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto medium, OpenAsOwner(options.store));
  const auto result = tools::StartOver(*medium, options.StoreInReach(), {},
                                       ProgressOf("checked"));
  FIRMLOG_RETURN_IF_ERROR(result.status());
  FIRMLOG_RETURN_IF_ERROR(PrintFindings(globals, result->report.findings));
  Say("every log has a new id. Start this member as before, and then the "
      "others with empty directories");
  return absl::OkStatus();
}

absl::Status DumpLogs(const Globals& globals, tools::OfflineStore& store) {
  std::vector<Fields> rows;
  for (const engine::LogView& log : store.Logs()) {
    rows.push_back(
        {Field::Text("name", log.name), Field::Number("id", log.id),
         Field::Number("first_lsn", log.first.lsn),
         Field::Number("next_lsn", log.end.lsn),
         Field::Size("stored_bytes", log.end.offset - log.first.offset)});
  }
  return PrintTable(globals, rows,
                    {"name", "id", "first_lsn", "next_lsn", "stored_bytes"});
}

absl::Status DumpRecords(const Globals& globals, tools::OfflineStore& store,
                         const RecoveryOptions& options,
                         std::vector<tools::Finding>& findings) {
  FIRMLOG_ASSIGN_OR_RETURN(const auto* log, store.state().Find(options.log));
  engine::LogView view = store.ViewOf(*log);
  FIRMLOG_ASSIGN_OR_RETURN(view.first,
                           tools::StartAt(store, view, options.from_lsn));
  RecordPrinter printer(globals.json);
  std::vector<Record> records;
  size_t bytes = 0;
  FIRMLOG_RETURN_IF_ERROR(
      tools::InspectLog(store, view, findings, [&](const engine::Frame& frame) {
        const RecordView& stored = frame.stored.record;
        Record& record = records.emplace_back();
        record.lsn = frame.stored.lsn;
        record.time_unix_nanos = frame.stored.time_unix_nanos;
        record.writer_time_unix_nanos = stored.writer_time();
        record.has_nulls = HasNulls(stored);
        record.key = stored.key;
        record.body = stored.body;
        for (std::string_view rest = stored.headers; !rest.empty();) {
          const HeaderView header = NextHeader(rest);
          record.headers.push_back(
              {std::string(header.name), std::string(header.value)});
        }
        bytes += stored.packed.size();
        if (bytes < (64U << 10)) return absl::OkStatus();
        bytes = 0;
        return printer.Print(std::exchange(records, {}));
      }));
  return printer.Print(records);
}

absl::Status RunDump(const Globals& globals, const RecoveryOptions& options) {
  if (options.log.empty() && options.from_lsn != 0) {
    return BadUsage("--from needs a log");
  }
  FIRMLOG_ASSIGN_OR_RETURN(const auto medium, OpenAnyMedium());
  FIRMLOG_ASSIGN_OR_RETURN(const auto store,
                           tools::OfflineStore::Open(*medium, options.store));
  std::vector<tools::Finding> findings;
  FIRMLOG_RETURN_IF_ERROR(
      options.log.empty() ? DumpLogs(globals, *store)
                          : DumpRecords(globals, *store, options, findings));
  for (const std::string& problem : store->journal_damage().problems) {
    findings.push_back(
        {.kind = tools::Finding::Kind::kDamaged, .detail = problem});
  }
  for (const tools::Finding& finding : findings) Say(finding.Describe());
  return findings.empty() ? absl::OkStatus()
                          : Damaged("what was printed may not be all");
}

absl::Status RunMoveJournal(const Globals& globals,
                            const RecoveryOptions& options) {
  if (options.to.empty() && !options.journal_bytes.has_value()) {
    return BadUsage("give --to, --journal-size or both");
  }
  if (!options.to.empty()) {
    FIRMLOG_RETURN_IF_ERROR(
        CheckJournalPlace(options.to, options.store.data_dir));
  }
  tools::JournalMove move{.directory = options.to};
  if (options.journal_bytes.has_value()) {
    FIRMLOG_ASSIGN_OR_RETURN(move.geometry,
                             engine::GeometryFor(*options.journal_bytes));
  }
  FIRMLOG_ASSIGN_OR_RETURN(const auto medium, OpenAsOwner(options.store));
  FIRMLOG_ASSIGN_OR_RETURN(const engine::JournalGeometry geometry,
                           tools::MoveJournal(*medium, options.store, move));
  return PrintFields(
      globals,
      {Field::Text("journal", options.to.empty() ? options.store.JournalDir()
                                                 : options.to),
       Field::Size("journal_bytes", geometry.total_bytes())});
}

void DeclareStore(Command& command, RecoveryOptions& options,
                  const std::string& help) {
  command.Option("--data", "DIR", help,
                 Checked(options.store.data_dir, CheckPath), Occurs::kOnce);
  command.Option("--journal", "DIR",
                 "Its journal (default: journal, in the data directory)",
                 Checked(options.store.journal_dir, CheckPath));
}

// For the commands that read every record.
void DeclareWholeStore(Command& command, RecoveryOptions& options,
                       const std::string& help) {
  DeclareStore(command, options, help);
  options.store.tier.connect = s3::Connect;
  command.Option("--tier-endpoint", "URL",
                 "The S3 service of its bucket (default: the one that it used)",
                 Into(options.store.tier.endpoint, s3::ParseEndpoint));
}

// For those that have a use without some.
void DeclareCheckedStore(Command& command, RecoveryOptions& options,
                         const std::string& help) {
  DeclareWholeStore(command, options, help);
  command.Flag("--skip-bucket",
               "Take the files that are in the bucket to be intact",
               options.skip_bucket);
}

}  // namespace

void AddRecoveryCommands(Command& program) {
  Command& backup = program.Add(
      "backup", "Copy the daemon's store, or bring an earlier copy up to date");
  RecoveryOptions& backed_up = backup.Runs(RunBackup);
  backup.Argument("DIR", "Where the backup is, or is to be",
                  Checked(backed_up.backup, CheckPath));
  backup.Flag("--everything", "Also copy the records that are in the bucket",
              backed_up.everything);

  Command& restore = program.Add("restore", "Make a new store from a backup");
  RecoveryOptions& restored = restore.Runs(RunRestore);
  restore.Argument("BACKUP", "The backup's directory",
                   Checked(restored.backup, CheckPath));
  DeclareStore(restore, restored, "Where the new store is to be");
  restore.Option("--journal-size", "SIZE",
                 "The journal's size (default: as it was)",
                 Into(restored.store.journal_bytes, ParseSize));

  Command& verify = program.Add(
      "verify", "Check a stopped store or a backup, and change nothing");
  DeclareCheckedStore(verify, verify.Runs(RunVerify),
                      "The store or the backup");

  Command& dump = program.Add(
      "dump", "Print the intact records of a stopped store or a backup");
  RecoveryOptions& dumped = dump.Runs(RunDump);
  DeclareWholeStore(dump, dumped, "The store or the backup");
  dump.Argument("LOG", "The log (default: list the logs)",
                Checked(dumped.log, CheckLogName), Occurs::kAtMostOnce);
  dump.Option("--from", "LSN", "Start here (default: the oldest record)",
              Into(dumped.from_lsn, ParseNumber));

  Command& repair = program.Add(
      "repair", "Give up a stopped store's damaged records, and keep the rest");
  RecoveryOptions& repaired = repair.Runs(RunRepair);
  DeclareCheckedStore(repair, repaired, "The store");
  repair.Flag("--new-journal",
              "The journal is gone: keep the archive's records, and lose logs' "
              "names, settings, fences, cursors and producers",
              repaired.new_journal);
  repair.Option(
      "--name", "ID=NAME",
      "With --new-journal: a log's name (default: recovered-ID)",
      [&repaired](std::string_view text) {
        return AddName(text, repaired.names);
      },
      Occurs::kAnyNumber);
  repair.Option("--journal-size", "SIZE",
                "With --new-journal: its size (default: 256MiB)",
                Into(repaired.store.journal_bytes, ParseSize));

  Command& start_over = program.Add(
      "start-over",
      "Have a stopped member found its group anew, without the others' data");
  DeclareCheckedStore(start_over, start_over.Runs(RunStartOver),
                      "The survivor's store");

  Command& move = program.Add("move-journal",
                              "Move or resize the journal of a stopped store");
  RecoveryOptions& moved = move.Runs(RunMoveJournal);
  DeclareStore(move, moved, "The store");
  move.Option("--to", "DIR", "The journal's new directory",
              Checked(moved.to, CheckPath));
  move.Option("--journal-size", "SIZE", "Its new size",
              Into(moved.journal_bytes, ParseSize));
}

}  // namespace firmlog::cli
