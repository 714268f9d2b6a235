#include "postgres/wal_log.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "postgres/failures.h"

namespace firmlog::postgres {
namespace {

constexpr char kPlaceHeader[] = "wal";

bool IsPiece(const Record& record) {
  return record.headers.size() == 1 && record.headers[0].name == kPlaceHeader;
}

absl::StatusOr<Piece> DecodePiece(Record&& record) {
  Piece piece;
  piece.lsn = record.lsn;
  piece.bytes = std::move(record.body);
  const auto foreign = [&record] {
    return Mismatch(absl::StrFormat(
        "the record at LSN %d is not one of firmlog-postgres", record.lsn));
  };
  const absl::StatusOr<FileName> name = FileName::Parse(record.key);
  if (!name.ok() || !IsPiece(record)) return foreign();
  const std::vector<absl::string_view> words =
      absl::StrSplit(record.headers[0].value, ' ');
  uint32_t offset = 0;
  if (words.size() != 5 || !absl::SimpleAtoi(words[0], &piece.cluster.id) ||
      !absl::SimpleAtoi(words[1], &piece.cluster.segment_bytes) ||
      !absl::SimpleAtoi(words[2], &offset) ||
      !absl::SimpleAtoi(words[3], &piece.first_lsn) ||
      !absl::SimpleAtoi(words[4], &piece.parent) || !piece.cluster.IsValid() ||
      offset + piece.bytes.size() > piece.cluster.segment_bytes ||
      piece.parent >= name->timeline) {
    return foreign();
  }
  FIRMLOG_ASSIGN_OR_RETURN(piece.start, piece.cluster.StartOf(*name));
  piece.start += offset;
  piece.timeline = name->timeline;
  return piece;
}

}  // namespace

absl::Status AddPiece(const Place& place, std::string_view bytes,
                      RecordBatch& batch) {
  const Cluster& cluster = place.cluster;
  const std::string value =
      absl::StrCat(cluster.id, " ", cluster.segment_bytes, " ",
                   place.start % cluster.segment_bytes, " ", place.first_lsn,
                   " ", place.parent);
  return batch.Add(bytes, place.SegmentName(),
                   std::array{HeaderView{kPlaceHeader, value}});
}

absl::Status AddHistory(Timeline timeline, std::string_view history,
                        RecordBatch& batch) {
  return batch.Add(history, HistoryName(timeline));
}

WalLog::WalLog(Client& client, LogInfo info)
    : client_(&client), info_(std::move(info)) {}

absl::StatusOr<WalLog> WalLog::Open(Client& client, std::string_view name) {
  FIRMLOG_ASSIGN_OR_RETURN(LogInfo described, client.DescribeLog(name));
  WalLog log(client, std::move(described));
  const LogInfo& info = log.info_;
  if (!info.settings.index_keys) {
    return Mismatch(absl::StrFormat(
        "the log %s does not index keys, so it cannot hold WAL; receive "
        "creates a log that does",
        Quote(name)));
  }
  if (info.first_lsn == info.next_lsn) return log;
  for (uint64_t end_lsn = info.next_lsn; end_lsn > info.first_lsn;) {
    auto last = log.First({.end_lsn = end_lsn, .reverse = true});
    if (!HasReason(last.status(), Reason::kCorrupt)) {
      FIRMLOG_ASSIGN_OR_RETURN(log.last_, std::move(last));
      break;
    }
    log.damage_ = last.status();
    end_lsn = std::min(end_lsn - 1, DetailOf(last.status()).actual);
  }
  if (log.last_.has_value()) return log;
  FIRMLOG_RETURN_IF_ERROR(log.damage_);
  return Mismatch(
      absl::StrFormat("the log %s holds other records than WAL", Quote(name)));
}

absl::StatusOr<WalLog> WalLog::OpenWithWal(Client& client,
                                           std::string_view name) {
  FIRMLOG_ASSIGN_OR_RETURN(WalLog log, Open(client, name));
  if (log.last_.has_value()) return log;
  return Mismatch(absl::StrFormat("the log %s holds no WAL", Quote(name)));
}

absl::StatusOr<Piece> WalLog::Oldest() const {
  FIRMLOG_ASSIGN_OR_RETURN(std::optional<Piece> oldest, First({}));
  return std::move(oldest).value_or(last_.value());
}

absl::StatusOr<std::optional<Piece>> WalLog::LastOf(Timeline timeline,
                                                    Position position) const {
  const std::string name =
      last_.value().cluster.SegmentName(timeline, position);
  FIRMLOG_ASSIGN_OR_RETURN(LatestRecord latest,
                           client_->GetLatest(ref(), name));
  if (!latest.record.has_value()) return std::nullopt;
  return DecodePiece(*std::move(latest.record));
}

absl::StatusOr<std::optional<Record>> WalLog::History(Timeline timeline) const {
  FIRMLOG_ASSIGN_OR_RETURN(LatestRecord latest,
                           client_->GetLatest(ref(), HistoryName(timeline)));
  return std::move(latest.record);
}

absl::StatusOr<std::optional<Record>> WalLog::IntactHistory(
    Timeline timeline) const {
  auto history = History(timeline);
  if (HasReason(history.status(), Reason::kCorrupt)) return std::nullopt;
  return history;
}

absl::StatusOr<std::optional<Piece>> WalLog::Find(
    ReadOptions options,
    const std::function<bool(const Piece&)>& matches) const {
  options.filters = {{.test = Filter::Test::kHeaderName, .name = kPlaceHeader}};
  const std::unique_ptr<Reader> reader = client_->Read(ref(), options);
  for (ReadBatch batch; reader->Next(batch);) {
    for (Record& record : batch.records) {
      FIRMLOG_ASSIGN_OR_RETURN(Piece piece, DecodePiece(std::move(record)));
      if (matches(piece)) return piece;
    }
  }
  FIRMLOG_RETURN_IF_ERROR(reader->status());
  return std::nullopt;
}

absl::StatusOr<std::optional<Piece>> WalLog::First(ReadOptions options) const {
  options.limit = 1;
  return Find(std::move(options), [](const Piece&) { return true; });
}

}  // namespace firmlog::postgres
