// Finds and checks the frames of one log in the archive.

#ifndef FIRMLOG_SERVER_ENGINE_READ_SCANNER_H_
#define FIRMLOG_SERVER_ENGINE_READ_SCANNER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/engine/archive/readable_archive.h"
#include "server/engine/base/reader.h"

namespace firmlog::engine {

// An intact frame. It borrows its scanner's buffer.
struct Frame {
  StoredRecord stored;
  KeyLink link;
  Position next;

  // It only holds the place of a record that was lost.
  bool lost() const {
    return (pmem::Load<uint32_t>(stored.record.packed.data()) &
            kRecordIsLost) != 0;
  }
};

// An intact frame, or else all the damage up to the next.
struct Span {
  std::optional<Frame> frame;
  Position end;
};

// It holds a buffer and a descriptor, so it is for one burst of work on one
// thread. Failures are typed: the log is gone, the record was trimmed
// meanwhile, or a range is corrupt.
class Scanner {
 public:
  enum class Cache : uint8_t { kUse, kBypass };

  // `archive` must outlive it.
  Scanner(ReadableArchive& archive, LogView log, Cache cache = Cache::kUse);

  const LogView& log() const { return log_; }

  // The frame at `position`, which is before the log's end. It lives until the
  // next call. If it has to read, it reads at least `read_ahead` bytes.
  absl::StatusOr<Frame> FrameAt(Position position, size_t read_ahead = 512);

  // Visits the frames from `position` on that need no read and are intact,
  // until `visit` returns false. Returns where it stopped.
  Position VisitBuffered(Position position,
                         absl::FunctionRef<bool(const Frame&)> visit) const;

  // The first record at or after the target, or the log's end.
  absl::StatusOr<Position> SeekLsn(uint64_t lsn);
  absl::StatusOr<Position> SeekTime(int64_t time);
  absl::StatusOr<Position> SeekOffset(uint64_t offset);

  // For those who look for damage. Unlike FrameAt(), these take a lost record's
  // frame like any other, and report nothing.

  // Null if the frame is damaged.
  absl::StatusOr<std::optional<Frame>> TryFrame(Position position,
                                                size_t read_ahead);
  absl::StatusOr<Span> SpanAt(Position position, size_t read_ahead);
  // The first file with a damaged header, stamp or size in [begin, end) of the
  // stream.
  absl::StatusOr<std::optional<SegmentId>> FindDamagedIndex(uint64_t begin,
                                                            uint64_t end);
  // The first later record that an intact stamp describes, if there is one.
  absl::StatusOr<std::optional<Position>> NextStamp(Position after);
  // The latest failure of the disk to read something, which then read as zeros.
  const absl::Status& unreadable() const { return unreadable_; }
  // Says what is wrong where a damaged frame starts.
  std::string DescribeDamage(Position damaged) const;
  // Tells the operator of damage, and returns the error for it.
  absl::Status Report(Position damaged, Position resume);

 private:
  using IsBefore = absl::FunctionRef<bool(Position, int64_t time)>;

  // A block of a file, as offsets in the stream. The blocks that a short or
  // missing file lacks count as one, so that no search visits each.
  struct Block {
    uint64_t begin = 0;
    uint64_t end = 0;
    std::optional<Stamp> stamp;  // Null if it is damaged.
  };

  absl::StatusOr<Position> Seek(IsBefore is_before);
  absl::StatusOr<Position> LastStampBefore(IsBefore is_before);

  size_t FrameSize(const char* frame) const;
  // Sets `frame` if it returns true.
  bool Check(Position position, std::string_view bytes, Frame& frame) const;
  // Where intact frames go on after a damaged one.
  absl::StatusOr<Position> Resume(Position damaged);
  absl::Status ReportGap(Position lost);
  // Fails if `position` has been trimmed, or the log deleted.
  absl::Status CheckStillThere(Position position) const;

  absl::StatusOr<Block> BlockAt(uint64_t offset);
  // The stream from `offset` on: at least `size` bytes, unless its file ends.
  absl::StatusOr<std::string_view> Stream(uint64_t offset, size_t size,
                                          size_t read_ahead);
  // What the disk has lost, or cannot read, reads as zeros.
  absl::Status ReadFile(const SegmentId& file, uint64_t place,
                        std::span<char> out);

  ReadableArchive& archive_;
  const LogView log_;
  const Cache cache_;

  std::unique_ptr<char[]> buffer_;
  size_t buffer_capacity_ = 0;
  // The part of the stream that is in the buffer.
  uint64_t buffer_begin_ = 0;
  uint64_t buffer_end_ = 0;

  SegmentId open_id_;
  std::optional<SegmentReader> open_file_;
  absl::Status unreadable_;
  SegmentId unreadable_id_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_READ_SCANNER_H_
