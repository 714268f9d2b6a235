// A segment in memory: the bytes on their way to it, and what is due to it.

#ifndef FIRMLOG_SERVER_ENGINE_ARCHIVE_SEGMENT_H_
#define FIRMLOG_SERVER_ENGINE_ARCHIVE_SEGMENT_H_

#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "server/engine/store/segment_store.h"

namespace firmlog::engine {

// The segment's bytes are those on disk, then those being written, then those
// that wait. Its owner's lock guards it.
class SegmentBuffer {
 public:
  // `stream_bytes` are on disk already; with none, the segment is new.
  SegmentBuffer(SegmentId id, const pmem::StoreId& store, uint64_t log_salt,
                BlockLayout layout, uint64_t stream_bytes);

  const SegmentId& id() const { return id_; }
  uint64_t stream_bytes() const { return stream_bytes_; }
  uint64_t end_offset() const { return id_.first.offset + stream_bytes_; }
  uint64_t disk_bytes() const { return disk_bytes_; }
  uint64_t salt() const { return salt_; }
  bool abandoned() const { return abandoned_; }
  size_t buffered_bytes() const {
    return abandoned_ ? 0 : writing_.size() + waiting_.size();
  }

  // A frame for each record of a batch, or for one record. `link` is empty, or
  // the bytes of a KeyLink.
  void AddFrames(const AppendEntry& entry);
  void AddFrame(uint64_t lsn, int64_t time, std::string_view packed,
                std::string_view link);

  // Fills the end of `out` with those bytes from `place` on that are not on
  // disk. Returns how many come before them.
  size_t CopyBuffered(uint64_t place, std::span<char> out) const;

  // What belongs at disk_bytes(). It may be read without the lock until the
  // next call of either. `buffer` is empty, and takes the frames that follow.
  std::string_view BeginWrite(std::string buffer);
  // Returns the emptied buffer.
  std::string EndWrite();
  // Unless frames wait, `buffer`, which is empty, will take the next ones.
  void ExchangeIdle(std::string& buffer) {
    if (waiting_.empty()) waiting_.swap(buffer);
  }

  // For recovery, before any frame is added: what it took to be on disk is,
  // from the tail's place on, to be written again. Unless the tail lacks some
  // of it.
  void TakeBack(const Tail& tail) {
    if (tail.place >= disk_bytes_ || tail.end_offset < end_offset()) return;
    waiting_ = tail.bytes.substr(0, disk_bytes_ - tail.place);
    disk_bytes_ = tail.place;
  }

  // Nothing more will be written. What waits stays for the readers under way.
  void Abandon() { abandoned_ = true; }
  // Abandons it, ends it with what was written, which is not nothing, and
  // returns a new segment with the other frames. `end_lsn` is the LSN after
  // those.
  SegmentBuffer Split(const pmem::StoreId& store, uint64_t end_lsn,
                      bool index_keys);

 private:
  const SegmentId id_;
  const uint64_t salt_;
  const BlockLayout layout_;
  uint64_t stream_bytes_;
  uint64_t disk_bytes_;
  bool abandoned_ = false;
  std::string writing_;
  std::string waiting_;
};

// What the catalog, its write buffers and its pins share, under its lock.
struct Segment {
  // How much less the disk holds than its stream.
  int64_t saved_bytes() const {
    if (!copies.is_final()) return 0;
    const uint64_t lacked = copies.plain ? 0 : buffer.stream_bytes();
    return static_cast<int64_t>(lacked - copies.compressed_bytes);
  }

  SegmentBuffer buffer;
  Copies copies;
  bool sealed = false;        // It takes no more frames.
  bool checkpointed = false;  // All of it, before this start.
  bool may_have_tail = true;
  bool touched = false;  // It may have chores.
  bool dropped = false;  // Its log no longer lists it.
  uint64_t trimmed_place = 0;
  // What checkpoints have spent on its tail. See Tuning::tail_bytes.
  size_t carried_bytes = 0;
  int pins = 0;
  // The bytes before this place may be gone from the disk.
  uint64_t reclaimed_place = 0;
};
using SegmentList = std::deque<std::shared_ptr<Segment>>;

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_ARCHIVE_SEGMENT_H_
