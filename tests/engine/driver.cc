#include "tests/engine/driver.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "firmlog/error.h"
#include "pmem/check.h"
#include "tests/engine/model.h"

namespace firmlog::test {
namespace {

using TextAnswer = absl::StatusOr<std::string>;

TextAnswer OkOr(const absl::Status& status) {
  if (!status.ok()) return status;
  return "ok";
}

struct Caller {
  engine::Engine& engine;
  const std::string& log;

  TextAnswer operator()(const AppendOp&) const { std::abort(); }
  TextAnswer operator()(const CommitOp&) const { std::abort(); }
  TextAnswer operator()(const RetainOp&) const { std::abort(); }

  TextAnswer operator()(const CreateOp& op) const {
    FIRMLOG_ASSIGN_OR_RETURN(
        auto info, engine.CreateLog(log, op.settings, op.note).Wait());
    return absl::StrCat("id ", info.id);
  }
  TextAnswer operator()(const UpdateOp& op) const {
    return OkOr(engine.UpdateLog(log, op.update, op.note).Wait().status());
  }
  TextAnswer operator()(const DeleteOp& op) const {
    return OkOr(engine.DeleteLog(log, op.fence_token).Wait());
  }
  TextAnswer operator()(const FenceOp&) const {
    FIRMLOG_ASSIGN_OR_RETURN(auto fence,
                             engine.Fence(log, std::nullopt).Wait());
    return absl::StrCat("token ", fence.fence_token, " ", fence.next_lsn);
  }
  TextAnswer operator()(const TrimOp& op) const {
    FIRMLOG_ASSIGN_OR_RETURN(auto trim,
                             engine.Trim(log, op.before_lsn, op.fence_token));
    return absl::StrCat("first ", trim.first_lsn);
  }
  TextAnswer operator()(const SetCursorOp& op) const {
    return OkOr(
        engine.SetCursor(log, op.cursor, op.update, op.rights).Wait().status());
  }
  TextAnswer operator()(const DeleteCursorOp& op) const {
    return OkOr(engine.DeleteCursor(log, op.cursor).Wait());
  }
  TextAnswer operator()(const DeleteProducerOp& op) const {
    return OkOr(engine.DeleteProducer(log, op.producer).Wait());
  }
  TextAnswer operator()(const ReadOp& op) const {
    FIRMLOG_ASSIGN_OR_RETURN(auto reader,
                             engine.NewReader(log, op.options).Wait());
    std::string text;
    const auto add = [&text](const engine::StoredRecord& stored) {
      absl::StrAppend(&text, stored.lsn, " ", stored.time_unix_nanos, " ");
      text.append(stored.record.key).append(" ");
      text.append(stored.record.body);
      if (const auto time = stored.record.writer_time())
        absl::StrAppend(&text, " ", *time);
      text.append("\n");
    };
    for (engine::ReadProgress progress; !progress.finished;) {
      FIRMLOG_ASSIGN_OR_RETURN(progress, reader->Read(3000, add));
    }
    return text;
  }
};

absl::Status DumpExtras(engine::Engine& engine, const std::string& name,
                        std::string& text) {
  FIRMLOG_RETURN_IF_ERROR(engine.List(
      {{{name, name + '\0'}}, ""}, [&text](const engine::ListedLog& log) {
        if (!log.note.empty()) absl::StrAppend(&text, "note ", log.note, "\n");
        for (const engine::ListedCursor& cursor : log.cursors) {
          if (!cursor.note.empty())
            absl::StrAppend(&text, "note ", cursor.name, " ", cursor.note,
                            "\n");
        }
        const uint64_t lead = log.writers_lead_nanos;
        if (lead != 0 && lead != UINT64_MAX)
          absl::StrAppend(&text, "lead ", lead, "\n");
      }));
  FIRMLOG_ASSIGN_OR_RETURN(auto producer,
                           engine.GetProducer(name, kWrappingProducer).Wait());
  if (const uint64_t next = producer.next_sequence; next != 1) {
    absl::StrAppend(&text, "wrapping ",
                    (next - engine::kWrappingMark) >> engine::kEpochShift, " ",
                    next % kSequenceWrap, "\n");
  }
  return absl::OkStatus();
}

absl::Status DumpLog(engine::Engine& engine, const LogInfo& log,
                     std::string& text) {
  const LogSettings& settings = log.settings;
  FIRMLOG_ASSIGN_OR_RETURN(auto records, Execute(engine, {log.name, ReadOp{}}));
  absl::StrAppend(&text, "log ", log.name, " ", log.id, " ", log.first_lsn, " ",
                  log.next_lsn, " ", log.stored_bytes, " ", log.fence_token,
                  "\nsettings ", settings.index_keys, " ",
                  settings.max_age_seconds, " ", settings.max_bytes, " ",
                  static_cast<int>(settings.when_full), " ",
                  settings.trim_consumed, " ", settings.is_protected,
                  settings.forget_keys ? " forgets" : "", "\n", records);
  FIRMLOG_ASSIGN_OR_RETURN(auto cursors, engine.ListCursors(log.name));
  for (const CursorInfo& cursor : cursors) {
    absl::StrAppend(&text, "cursor ", cursor.name, " ", cursor.next_lsn, " ",
                    cursor.holds, "\n");
  }
  for (const std::string& name : KnownProducers()) {
    FIRMLOG_ASSIGN_OR_RETURN(auto producer,
                             engine.GetProducer(log.name, name).Wait());
    absl::StrAppend(&text, "producer ", producer.next_sequence, "\n");
  }
  FIRMLOG_RETURN_IF_ERROR(DumpExtras(engine, log.name, text));
  if (!settings.index_keys) return absl::OkStatus();
  for (const std::string& key : KnownKeys()) {
    std::string body;
    const auto keep = [&body](const engine::StoredRecord& stored) {
      body = stored.record.body;
    };
    FIRMLOG_ASSIGN_OR_RETURN(auto lsn,
                             engine.GetLatest(log.name, key, keep).Wait());
    absl::StrAppend(&text, "key ", lsn, " ", body, "\n");
  }
  return absl::OkStatus();
}

}  // namespace

OwnedAppend::OwnedAppend(Operation operation)
    : operation_(std::move(operation)) {
  const Numbering& numbering = operation_.numbering;
  stamp = {{{numbering.client, 0}}, numbering.number, numbering.answered_below};
  resent = numbering.resent;
  if (const auto* const append = std::get_if<AppendOp>(&operation_.action)) {
    Fill(operation_.log, *append, *this);
    return;
  }
  commit = &parts_;
  const auto& [appends, cursors] = std::get<CommitOp>(operation_.action);
  for (const auto& [name, append] : appends) {
    Fill(name, append, parts_.appends.emplace_back());
  }
  for (const auto& [name, set] : cursors) {
    parts_.cursors.push_back(
        {name, set.cursor, set.update, set.rights, set.note});
  }
}

void OwnedAppend::Fill(const std::string& log_name, const AppendOp& append,
                       engine::AppendPart& part) {
  std::string& packed = packed_.emplace_back();
  for (const PlainRecord& record : append.records) {
    FIRMLOG_CHECK(
        PackRecord(record.body, record.key, {}, packed, record.writer_time)
            .ok());
  }
  part = {log_name,
          packed,
          append.producer,
          append.sequence,
          append.fence_token,
          append.expected_next_lsn,
          append.expected_key_lsn,
          RecordRules::kApi,
          append.wrapping};
}

void OwnedAppend::SubmitTo(engine::Engine& engine) {
  engine::AppendRequest* const request = this;
  engine.Submit({&request, 1});
}

TextAnswer OwnedAppend::Answer() const {
  // A wrapping producer is told only that it is out of order.
  for (const Reason reason : {Reason::kSequenceGap, Reason::kSequenceExpired,
                              Reason::kSequenceReused}) {
    if (wrapping && HasReason(status, reason))
      return Refusal(Reason::kSequenceGap, "");
  }
  FIRMLOG_RETURN_IF_ERROR(status);
  std::string text = result.duplicate ? "duplicate" : "stored";
  const auto add = [&text](const AppendResult& of) {
    absl::StrAppend(&text, " ", of.first_lsn, " ", of.last_lsn, " ",
                    of.time_unix_nanos);
  };
  if (commit == nullptr) add(result);
  for (const engine::AppendPart& part : parts_.appends) add(part.result);
  return text;
}

TextAnswer Execute(engine::Engine& engine, const Operation& operation) {
  return std::visit(Caller{engine, operation.log}, operation.action);
}

std::string TextOf(const TextAnswer& answer) {
  if (answer.ok()) return *answer;
  const ErrorDetail detail = DetailOf(answer.status());
  return absl::StrCat(std::string(ReasonName(detail.reason)), " ",
                      detail.actual);
}

TextAnswer Dump(engine::Engine& engine) {
  FIRMLOG_ASSIGN_OR_RETURN(const LogPage page, engine.ListLogs("", 0, ""));
  std::string text;
  for (const LogInfo& log : page.logs) {
    FIRMLOG_RETURN_IF_ERROR(DumpLog(engine, log, text));
  }
  return text;
}

TextAnswer DumpClients(engine::CommandRunner& runner) {
  std::string text;
  FIRMLOG_RETURN_IF_ERROR(runner.Read([&text](engine::Turn& turn) {
    const engine::ClientTable& clients = turn.state().clients();
    for (uint64_t id = 1; id <= kKnownClients; ++id) {
      if (const auto* const client = clients.Find({{id, 0}})) {
        const engine::ClientRow& row = clients.Newest(*client);
        absl::StrAppend(&text, "client ", id, " ", row.last_number, " ",
                        row.floor, "\n");
      }
    }
    return absl::OkStatus();
  }));
  return text;
}

}  // namespace firmlog::test
