#include "server/engine/read/sifter.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "pmem/check.h"

namespace firmlog::engine {

absl::Status Sifter::Sift(End end, RecordTaker take) {
  const Position log_end = scanner_.log().end;
  end.lsn = std::min(end.lsn, log_end.lsn);
  const auto has_more = [&] {
    return next_.lsn < end.lsn && next_.offset < end.offset;
  };
  bool goes_on = true;
  const auto visit = [&](const Frame& frame) {
    goes_on = SiftFrame(frame, end, take);
    return goes_on && has_more();
  };
  while (goes_on && has_more()) {
    if (next_.offset >= log_end.offset) return scanner_.Report(next_, log_end);
    FIRMLOG_ASSIGN_OR_RETURN(const auto chunk, scanner_.ChunkReaderAt(next_));
    const uint64_t before = next_.lsn;
    if (chunk.has_value() && !SiftChunk(*chunk, end, take)) break;
    if (next_.lsn != before) continue;
    FIRMLOG_ASSIGN_OR_RETURN(
        const Frame frame,
        scanner_.FrameAt(next_, std::min<uint64_t>(end.offset - next_.offset,
                                                   kStretchBytes)));
    if (visit(frame)) scanner_.VisitBuffered(next_, visit);
  }
  return absl::OkStatus();
}

bool Sifter::Note(int64_t time, const End& end) {
  if (!first_time_.has_value()) first_time_ = time;
  last_time_ = time;
  return time < end.time;
}

// One search of the chunk's text finds the few records that are worth packing.
bool Sifter::SiftChunk(ChunkReader chunk, const End& end, RecordTaker take) {
  const LogView& log = scanner_.log();
  ChunkRecord record;
  while (chunk.next().lsn < next_.lsn) {
    if (!chunk.Next(record)) return true;
  }
  if (chunk.next().offset != next_.offset || next_.lsn < log.first.lsn) {
    return true;
  }
  const LiteralFinder* const finder = matcher_.finder();
  const bool may_skip = chunk.end().first.lsn <= end.lsn &&
                        chunk.end().time < end.time &&
                        next_.lsn >= log.gaps_end_lsn;
  const char* hit = nullptr;  // No body that ends by here can match.
  std::string buffer;
  for (; next_.lsn < end.lsn; next_ = chunk.next()) {
    if (!chunk.Next(record) || (record.flags & kRecordIsLost) != 0) break;
    const int64_t time = log.ceilings.Limit(next_.lsn, record.time);
    if (!Note(time, end)) return false;
    if (finder != nullptr) {
      const char* const body = record.body.data();
      if (hit == nullptr || hit < body) {
        const std::string_view rest(body, chunk.text_end());
        hit = body + std::min(finder->Find(rest), rest.size());
      }
      if (hit == chunk.text_end() && may_skip) {
        next_ = chunk.end().first;
        break;
      }
      if (hit >= body + record.body.size()) continue;
    }
    std::string_view packed = record.Pack(buffer);
    if (record.flags != 0 && !CheckBatch(packed, RecordRules::kStored).ok()) {
      break;
    }
    const StoredRecord stored{next_.lsn, time, NextRecord(packed)};
    if (matcher_.MayPass(stored.record) && !take(stored)) return false;
  }
  return true;
}

bool Sifter::SiftFrame(const Frame& frame, const End& end, RecordTaker take) {
  if (!Note(frame.stored.time_unix_nanos, end) ||
      (matcher_.MayPass(frame.stored.record) && !take(frame.stored))) {
    return false;
  }
  next_ = frame.next;
  return true;
}

}  // namespace firmlog::engine
