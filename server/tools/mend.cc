#include "server/tools/mend.h"

#include <array>

#include "pmem/check.h"
#include "server/engine/archive/segment.h"
#include "server/engine/base/errors.h"
#include "server/engine/base/tuning.h"
#include "server/engine/read/scanner.h"
#include "server/engine/store/segment_encoder.h"

namespace firmlog::tools {
namespace {

class SegmentMender {
 public:
  SegmentMender(engine::ReadableArchive& archive, const engine::LogView& log,
                const engine::Extent& extent)
      : log_(log),
        begin_(log.first.lsn > extent.segment.first.lsn ? log.first
                                                        : extent.segment.first),
        end_(extent.end),
        header_(engine::SegmentHeader(archive.catalog().store_id(), log.salt,
                                      extent.segment)),
        scanner_(archive, log),
        out_(extent.segment, archive.catalog().store_id(), log.salt,
             archive.catalog().layout(),
             begin_.offset - extent.segment.first.offset) {}

  absl::StatusOr<bool> IsDamaged() {
    for (engine::Position at = begin_; at.lsn < end_.lsn;) {
      FIRMLOG_ASSIGN_OR_RETURN(
          const auto frame, scanner_.TryFrame(at, engine::Scanner::kBulkBytes));
      if (!frame.has_value()) return true;
      at = frame->next;
    }
    FIRMLOG_ASSIGN_OR_RETURN(
        const auto segment,
        scanner_.FindDamagedIndex(begin_.offset, end_.offset));
    return segment.has_value();
  }

  absl::Status WriteTo(pmem::File& file) {
    FIRMLOG_RETURN_IF_ERROR(file.Write(0, pmem::BytesOf(header_)));
    for (engine::Position at = begin_; at.lsn < end_.lsn;) {
      FIRMLOG_ASSIGN_OR_RETURN(
          const engine::Span span,
          scanner_.SpanAt(at, engine::Scanner::kBulkBytes));
      if (span.frame.has_value()) {
        const engine::StoredRecord& stored = span.frame->stored;
        const bool linked =
            log_.settings.index_keys && !stored.record.key.empty();
        out_.AddFrame(at.lsn, stored.time_unix_nanos, stored.record.packed,
                      linked ? pmem::BytesOf(span.frame->link) : "");
        FIRMLOG_RETURN_IF_ERROR(Flush(file, engine::Scanner::kBulkBytes));
      } else {
        FIRMLOG_RETURN_IF_ERROR(AddGap(file, at.lsn, span.end));
      }
      at = span.end;
    }
    return Flush(file, 0);
  }

  // The gaps of a bucket's lost objects could otherwise fill the disk.
  absl::Status Compress(const engine::SegmentStore& segments,
                        const engine::SegmentId& id,
                        const engine::BlockLayout& layout) const {
    using engine::Form;
    engine::SegmentEncoder encoder(
        segments, id,
        engine::FieldsFor(id, log_.salt, layout, log_.settings.index_keys),
        begin_, end_, engine::Tuning().chunk_bytes);
    while (!encoder.done()) {
      // It stays plain, as with a filler that is larger than any record.
      if (!encoder.Step().ok()) return absl::OkStatus();
    }
    FIRMLOG_RETURN_IF_ERROR(
        segments.WriteDraft(id, Form::kCompressed, encoder.Finish(header_)));
    FIRMLOG_RETURN_IF_ERROR(segments.AcceptDraft(id, Form::kCompressed));
    FIRMLOG_ASSIGN_OR_RETURN(const auto directory, segments.OpenDirectory());
    FIRMLOG_RETURN_IF_ERROR(directory->Sync());
    return segments.Remove(id, std::array{Form::kPlain});
  }

 private:
  // One frame for each LSN, together as long as the records were.
  absl::Status AddGap(pmem::File& file, uint64_t lsn, engine::Position end) {
    // The latest that they can have had, so that no read by time misses them.
    FIRMLOG_ASSIGN_OR_RETURN(const int64_t time, FirstTimeFrom(end));
    for (std::string packed; lsn < end.lsn; ++lsn) {
      const uint64_t bytes = (end.offset - out_.end_offset()) / (end.lsn - lsn);
      if (bytes < engine::kFramePrefixBytes + kRecordWordBytes ||
          bytes > kRecordSizeMask) {
        return engine::Corrupt(log_.name, lsn, end.lsn,
                               "the archive contradicts the state");
      }
      packed.assign(bytes - engine::kFramePrefixBytes, '\0');
      pmem::Store<uint32_t>(
          engine::kRecordIsLost | (packed.size() - kRecordWordBytes),
          packed.data());
      out_.AddFrame(lsn, time, packed, "");
      FIRMLOG_RETURN_IF_ERROR(Flush(file, engine::Scanner::kBulkBytes));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<int64_t> FirstTimeFrom(engine::Position at) {
    while (at.lsn < log_.end.lsn) {
      FIRMLOG_ASSIGN_OR_RETURN(const engine::Span span, scanner_.SpanAt(at, 0));
      if (span.frame.has_value()) return span.frame->stored.time_unix_nanos;
      at = span.end;
    }
    return log_.last_time;
  }

  absl::Status Flush(pmem::File& file, size_t at_least) {
    if (out_.buffered_bytes() < at_least) return absl::OkStatus();
    FIRMLOG_RETURN_IF_ERROR(file.Write(out_.disk_bytes(), out_.BeginWrite({})));
    out_.EndWrite();
    return absl::OkStatus();
  }

  const engine::LogView& log_;
  const engine::Position begin_;
  const engine::Position end_;
  const pmem::FileHeader header_;
  engine::Scanner scanner_;
  engine::SegmentBuffer out_;
};

}  // namespace

absl::Status MendLog(
    engine::ReadableArchive& archive, const engine::LogView& log,
    absl::FunctionRef<absl::Status(const engine::SegmentId&)> before) {
  for (const engine::Extent& extent : archive.catalog().Extents(log)) {
    if (extent.segment.first.lsn >= log.end.lsn) break;
    SegmentMender mender(archive, log, extent);
    FIRMLOG_ASSIGN_OR_RETURN(const bool damaged, mender.IsDamaged());
    if (!damaged) continue;
    FIRMLOG_RETURN_IF_ERROR(before(extent.segment));
    FIRMLOG_RETURN_IF_ERROR(archive.segments().Replace(
        extent.segment,
        [&mender](pmem::File& file) { return mender.WriteTo(file); }));
    if (!extent.copies.is_final()) continue;
    FIRMLOG_RETURN_IF_ERROR(mender.Compress(archive.segments(), extent.segment,
                                            archive.catalog().layout()));
  }
  return absl::OkStatus();
}

}  // namespace firmlog::tools
