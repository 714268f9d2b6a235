// Finds and checks the frames of one log in the archive.

#ifndef FIRMLOG_SERVER_ENGINE_READ_SCANNER_H_
#define FIRMLOG_SERVER_ENGINE_READ_SCANNER_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "server/engine/base/reader.h"
#include "server/engine/format/archive_format.h"
#include "server/engine/read/log_stream.h"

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
  // `archive` must outlive it. `mode` is kRead or kReadDirect.
  Scanner(const ReadableArchive& archive, LogView log,
          pmem::OpenMode mode = pmem::OpenMode::kRead)
      : archive_(archive), log_(std::move(log)), stream_(archive, log_, mode) {}

  // How far to read ahead when going through a whole log.
  static constexpr size_t kBulkBytes = size_t{1} << 20;

  const LogView& log() const { return log_; }

  // The frame at `position`, which is before the log's end. It lives until the
  // next call. If it has to read, it reads at least `read_ahead` bytes.
  absl::StatusOr<Frame> FrameAt(Position position, size_t read_ahead = 512);

  // Visits the frames from `position` on that need no read and are intact,
  // until `visit` returns false.
  template <typename Visit>
  void VisitBuffered(Position position, Visit visit) const;

  // The records of the compressed chunk that holds `position`, which are
  // cheaper than its frames. Null where there is no intact one. They live until
  // this thread next reads. The chunk may reach past either end of the log as
  // it is seen here, and its times know nothing of LogView::ceilings.
  absl::StatusOr<std::optional<ChunkReader>> ChunkReaderAt(Position position) {
    return stream_.ChunkReaderAt(position.offset);
  }

  // The first record at or after the target, or the log's end.
  absl::StatusOr<Position> SeekLsn(uint64_t lsn);
  absl::StatusOr<Position> SeekTime(int64_t time);
  absl::StatusOr<Position> SeekOffset(uint64_t offset);
  // From now on, one that cannot have its last chunk yet stops before that.
  void LetSeeksFallShort() { may_fall_short_ = true; }
  // Some record that starts near `offset`: at or before it, where a stamp or a
  // chunk saves going through frames.
  absl::StatusOr<Position> SeekNear(uint64_t offset);
  // SeekLsn(), but an LSN other than 0 must be neither trimmed nor past the
  // end.
  absl::StatusOr<Position> SeekStart(uint64_t lsn);

  // For those who look for damage. Unlike FrameAt(), these take a lost record's
  // frame like any other, and report nothing.

  // Null if the frame is damaged.
  absl::StatusOr<std::optional<Frame>> TryFrame(Position position,
                                                size_t read_ahead);
  absl::StatusOr<Span> SpanAt(Position position, size_t read_ahead);
  // The first segment with a damaged header, stamp or size in [begin, end) of
  // the stream.
  absl::StatusOr<std::optional<SegmentId>> FindDamagedIndex(uint64_t begin,
                                                            uint64_t end);
  // The first later record that an intact stamp describes, if there is one.
  absl::StatusOr<std::optional<Position>> NextStamp(Position after);
  const absl::Status& unreadable() const { return stream_.unreadable(); }
  // Says what is wrong where a damaged frame starts.
  std::string DescribeDamage(Position damaged) const;
  // The same for what FindDamagedIndex() has found.
  std::string DescribeIndexDamage(const SegmentId& id) const;
  // Tells the operator of damage, and returns the error for it.
  absl::Status Report(Position damaged, Position resume);

 private:
  using IsBefore = absl::FunctionRef<bool(Position, int64_t time)>;

  absl::StatusOr<Position> Seek(IsBefore is_before);
  absl::StatusOr<Position> LastStampBefore(IsBefore is_before);

  size_t FrameSize(const char* frame) const {
    return engine::FrameSize(frame, log_.settings.index_keys);
  }
  absl::StatusOr<std::optional<Frame>> ReadFrame(Position position,
                                                 size_t read_ahead);
  // Sets `frame` if it returns true.
  bool Check(Position position, std::string_view bytes, Frame& frame) const;
  // Where intact frames go on after a damaged one.
  absl::StatusOr<Position> Resume(Position damaged);
  absl::Status ReportGap(Position lost);
  // Fails if `position` has been trimmed, or the log deleted.
  absl::Status CheckStillThere(Position position) const;

  const ReadableArchive& archive_;
  const LogView log_;
  LogStream stream_;
  bool may_fall_short_ = false;
};

// These are here so that a read's loop over its records is one function.

template <typename Visit>
[[gnu::flatten]] void Scanner::VisitBuffered(Position position,
                                             Visit visit) const {
  Frame frame;
  for (std::string_view rest = stream_.Buffered(position.offset);
       rest.size() >= kMinFrameBytes;) {
    const size_t size = FrameSize(rest.data());
    if (size > kMaxFrameBytes || size > rest.size() ||
        !Check(position, {rest.data(), size}, frame) || frame.lost()) {
      break;
    }
    rest.remove_prefix(size);
    position = {position.lsn + 1, position.offset + size};
    if (!visit(frame)) break;
  }
}

inline bool Scanner::Check(Position position, std::string_view bytes,
                           Frame& frame) const {
  if (!IsIntactFrame(bytes, log_.salt, position)) return false;
  const auto time = pmem::Load<int64_t>(bytes.data() + sizeof(uint32_t));
  std::string_view rest = bytes.substr(kFramePrefixBytes);
  // Field by field: copying whole structs just after building them stalls.
  frame.stored.lsn = position.lsn;
  frame.stored.time_unix_nanos = log_.ceilings.Limit(position.lsn, time);
  frame.stored.record = NextRecord(rest);
  frame.link = rest.empty() ? KeyLink{} : pmem::Load<KeyLink>(rest.data());
  frame.next = {position.lsn + 1, position.offset + bytes.size()};
  return frame.link.lsn < position.lsn;
}

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_READ_SCANNER_H_
