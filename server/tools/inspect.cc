#include "server/tools/inspect.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "absl/strings/str_format.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "server/engine/base/errors.h"

namespace firmlog::tools {
namespace {

void AddRange(Finding next, std::vector<Finding>& findings) {
  Finding* const last = findings.empty() ? nullptr : &findings.back();
  if (last != nullptr && last->kind == next.kind && last->log == next.log &&
      last->end_lsn == next.first_lsn) {
    last->end_lsn = next.end_lsn;
  } else {
    findings.push_back(std::move(next));
  }
}

absl::Status InspectPart(OfflineStore& store, const engine::LogView& log,
                         std::vector<Finding>& findings,
                         const FrameVisitor& visit) {
  using enum Finding::Kind;
  const auto& first_lost = store.journal_damage().first_lost_lsn;
  const auto lost = first_lost.find(log.id);
  const uint64_t new_from =
      lost == first_lost.end() ? UINT64_MAX : lost->second;
  const size_t found_before = findings.size();
  engine::Scanner scanner(store.archive(), log);
  for (engine::Position at = log.first; at.lsn < log.end.lsn;) {
    FIRMLOG_ASSIGN_OR_RETURN(const engine::Span span,
                             scanner.SpanAt(at, engine::Scanner::kBulkBytes));
    if (!span.frame.has_value()) {
      AddRange(
          {kLost, log.name, at.lsn, span.end.lsn, scanner.DescribeDamage(at)},
          findings);
    } else if (span.frame->lost()) {
      const bool is_new = at.lsn >= new_from;
      AddRange({is_new ? kLost : kGap, log.name, at.lsn, span.end.lsn,
                is_new ? "the journal is damaged" : "a repair left it"},
               findings);
    } else if (visit) {
      FIRMLOG_RETURN_IF_ERROR(visit(*span.frame));
    }
    at = span.end;
  }

  for (uint64_t offset = log.first.offset; offset < log.end.offset;) {
    FIRMLOG_ASSIGN_OR_RETURN(const auto file,
                             scanner.FindDamagedIndex(offset, log.end.offset));
    if (!file.has_value()) break;
    findings.push_back({.kind = kDamaged,
                        .log = log.name,
                        .detail = scanner.DescribeIndexDamage(*file)});
    offset = store.catalog().ExtentAt(log.id, file->first.offset)->end.offset;
  }
  // A bad sector that held only zeros has cost no record.
  const auto is_gap = [](const Finding& each) { return each.kind == kGap; };
  if (!scanner.unreadable().ok() &&
      std::ranges::all_of(std::span(findings).subspan(found_before), is_gap)) {
    findings.push_back({.kind = kDamaged,
                        .log = log.name,
                        .detail = std::string(scanner.unreadable().message())});
  }
  return absl::OkStatus();
}

}  // namespace

std::string_view Finding::KindName() const {
  return std::array{"damaged", "lost", "rewound",
                    "gap"}[static_cast<size_t>(kind)];
}

std::string Finding::Describe() const {
  if (kind == Kind::kDamaged) return "damaged: " + detail;
  return absl::StrFormat("%s: %s: %s", KindName(),
                         kind == Kind::kRewound
                             ? "log " + Quote(log)
                             : engine::DescribeRange(log, first_lsn, end_lsn),
                         detail);
}

bool Report::damaged() const {
  return std::ranges::any_of(findings, [](const Finding& finding) {
    return finding.kind != Finding::Kind::kGap;
  });
}

absl::Status InspectLog(OfflineStore& store, const engine::LogView& log,
                        std::vector<Finding>& findings,
                        const FrameVisitor& visit) {
  for (const engine::LogView& part : store.PartsInReach(log)) {
    FIRMLOG_RETURN_IF_ERROR(InspectPart(store, part, findings, visit));
  }
  return absl::OkStatus();
}

absl::StatusOr<engine::Position> StartAt(OfflineStore& store,
                                         const engine::LogView& log,
                                         uint64_t lsn) {
  engine::Scanner scanner(store.archive(), log);
  auto position = scanner.SeekStart(lsn);
  if (!HasReason(position.status(), Reason::kCorrupt)) return position;
  return scanner.SeekLsn(DetailOf(position.status()).actual);
}

absl::StatusOr<Report> Verify(OfflineStore& store, const Progress& progress) {
  const JournalDamage& journal = store.journal_damage();
  const std::vector<engine::LogView> logs = store.Logs();
  Report report{.log_count = logs.size()};
  for (const std::string& problem : journal.problems) {
    report.findings.push_back(
        {.kind = Finding::Kind::kDamaged, .detail = problem});
  }
  uint64_t total = 0;
  for (const auto& log : logs) total += log.end.offset - log.first.offset;

  uint64_t done = 0;
  for (const engine::LogView& log : logs) {
    FIRMLOG_RETURN_IF_ERROR(InspectLog(
        store, log, report.findings, [&](const engine::Frame& frame) {
          if (++report.record_count % 256 == 0 && progress) {
            progress(done + frame.next.offset - log.first.offset, total);
          }
          return absl::OkStatus();
        }));
    done += log.end.offset - log.first.offset;
    report.unchecked_records += log.end.lsn - log.first.lsn;
    for (const engine::LogView& part : store.PartsInReach(log))
      report.unchecked_records -= part.end.lsn - part.first.lsn;
    if (!journal.rewinds || journal.complete.contains(log.id)) continue;
    report.findings.push_back(
        {Finding::Kind::kRewound, log.name, log.end.lsn, log.end.lsn,
         absl::StrFormat("any records from LSN %d on are lost", log.end.lsn)});
  }
  return report;
}

}  // namespace firmlog::tools
