// The archive's files. docs/format.md has the reasons and an example.
//
//   file  = FileHeader, block...      (the last block may be short)
//   block = Stamp, the next bytes of the log's stream of frames
//   frame = u32 crc, i64 time, packed record, [KeyLink]
//
// A frame may span blocks, but not files. It has a link if the log indexes keys
// and the record has one. The stamps, being at fixed places, are the index.

#ifndef FIRMLOG_SERVER_ENGINE_FORMAT_ARCHIVE_FORMAT_H_
#define FIRMLOG_SERVER_ENGINE_FORMAT_ARCHIVE_FORMAT_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "firmlog/limits.h"
#include "pmem/bytes.h"
#include "pmem/digest.h"
#include "pmem/file_header.h"
#include "server/engine/format/entry_format.h"
#include "server/engine/format/rows.h"

namespace firmlog::engine {

inline constexpr size_t kFramePrefixBytes = sizeof(uint32_t) + sizeof(int64_t);

// The most that a valid packed record takes.
inline constexpr size_t kMaxPackedRecordBytes =
    kMaxRecordBytes + kStoredSlackBytes + 11;

// In a record's word: repair has put it in the place of a record that was lost.
// Its body is filler. No client can write one.
inline constexpr uint32_t kRecordIsLost = 1U << 26;

inline constexpr size_t kMinFrameBytes = kFramePrefixBytes + kRecordWordBytes;
inline constexpr size_t kMaxFrameBytes =
    kFramePrefixBytes + kMaxPackedRecordBytes + sizeof(KeyLink);

// By the first kMinFrameBytes of it.
inline size_t FrameSize(const char* frame, bool index_keys) {
  const auto word = pmem::Load<uint32_t>(frame + kFramePrefixBytes);
  const bool linked = index_keys && (word & kRecordHasKey) != 0;
  return kMinFrameBytes + (word & kRecordSizeMask) +
         (linked ? sizeof(KeyLink) : 0);
}

// Describes the frame that its block's first byte of the stream belongs to.
struct Stamp {
  Position position;
  int64_t time = 0;
  uint32_t reserved = 0;
  uint32_t crc = 0;
};
static_assert(sizeof(Stamp) == 32);

constexpr pmem::FileLabel ArchiveLabel(const pmem::StoreId& store,
                                       uint64_t log_salt,
                                       uint64_t first_offset) {
  return {.kind = pmem::FileKind::kArchive,
          .store = store,
          .fields = {log_salt, first_offset}};
}

// How many bytes of the stream an append takes.
inline uint64_t FrameBytes(const AppendEntry& entry) {
  return entry.records.size() + entry.fields.record_count * kFramePrefixBytes +
         entry.fields.link_count * sizeof(KeyLink);
}

// Whether some records could start at `from` and end at `to`.
inline bool IsRun(Position from, Position to) {
  if (from.lsn > to.lsn || from.offset > to.offset ||
      std::max(to.lsn, to.offset) >= kMaxStoredNumber) {
    return false;
  }
  const uint64_t records = to.lsn - from.lsn;
  const uint64_t bytes = to.offset - from.offset;
  return records <= bytes / kMinFrameBytes && (records != 0 || bytes == 0);
}

// Sets a log's checksums apart from those of every other log and store.
inline uint64_t LogSalt(const pmem::StoreId& store, const LogRow& log) {
  if (log.previous_id != 0) return log.kept_salt;
  return pmem::Load<uint64_t>(reinterpret_cast<const char*>(store.data())) +
         log.id * 0xd6e8feb86659fd93;
}

// Seeds the CRC of a frame's record and link. The LSN is not stored, but a
// frame only checks at its own LSN, place and time.
constexpr uint32_t FrameSeed(uint64_t log_salt, Position position,
                             int64_t time) {
  return pmem::SeedFrom(log_salt + position.lsn * 0xff51afd7ed558ccd +
                        position.offset * 0xc4ceb9fe1a85ec53 +
                        static_cast<uint64_t>(time));
}

// Whether a frame of its FrameSize() checks at this position, and holds a valid
// record.
inline bool IsIntactFrame(std::string_view frame, uint64_t log_salt,
                          Position position) {
  const auto time = pmem::Load<int64_t>(frame.data() + sizeof(uint32_t));
  const std::string_view rest = frame.substr(kFramePrefixBytes);
  if (pmem::Crc32c(FrameSeed(log_salt, position, time), rest) !=
      pmem::Load<uint32_t>(frame.data())) {
    return false;
  }
  // A body, with a time or without, has no parts that could overrun it.
  const auto word = pmem::Load<uint32_t>(rest.data());
  const bool is_timed_body = word >= kRecordHasTime + sizeof(int64_t) &&
                             word <= kRecordHasTime + kMaxRecordBytes;
  return word <= kMaxRecordBytes || is_timed_body ||
         (word & ~kRecordSizeMask) == kRecordIsLost ||
         CheckBatch(rest.substr(0, kRecordWordBytes + (word & kRecordSizeMask)),
                    RecordRules::kStored)
             .ok();
}

// `block_offset` is the offset in the stream at which the block starts.
inline uint32_t StampCrc(uint64_t log_salt, uint64_t block_offset,
                         const Stamp& stamp) {
  return pmem::Crc32c(pmem::SeedFrom(log_salt + block_offset),
                      pmem::BytesOf(stamp).substr(0, offsetof(Stamp, crc)));
}

// Converts between a file's bytes and the bytes of the stream that it holds,
// both counted from the file's start.
class BlockLayout {
 public:
  static constexpr bool IsValid(uint64_t block_bytes) {
    return block_bytes >= 256 && block_bytes <= 1 << 20;
  }

  explicit BlockLayout(uint64_t block_bytes) : block_bytes_(block_bytes) {}

  uint64_t block_bytes() const { return block_bytes_; }
  uint64_t stream_bytes_per_block() const {
    return block_bytes_ - sizeof(Stamp);
  }
  // How much more of the stream fits in before the next stamp.
  uint64_t BlockRoom(uint64_t stream_bytes) const {
    const uint64_t used = stream_bytes % stream_bytes_per_block();
    return used == 0 ? 0 : stream_bytes_per_block() - used;
  }
  // Where the stamp of the block with this byte of the stream is.
  uint64_t StampPlace(uint64_t stream_byte) const {
    return sizeof(pmem::FileHeader) +
           stream_byte / stream_bytes_per_block() * block_bytes_;
  }
  uint64_t Place(uint64_t stream_byte) const {
    return StampPlace(stream_byte) + sizeof(Stamp) +
           stream_byte % stream_bytes_per_block();
  }
  // The size of a file with this much of the stream, which is not 0.
  uint64_t FileBytes(uint64_t stream_bytes) const {
    return Place(stream_bytes - 1) + 1;
  }
  // Where the bytes go that follow this much of the stream, a stamp included.
  uint64_t PlaceAfter(uint64_t stream_bytes) const {
    return stream_bytes == 0 ? sizeof(pmem::FileHeader)
                             : FileBytes(stream_bytes);
  }
  // `bytes` are a file's, from Place(first_byte) on. Moves the `size` bytes of
  // the stream among them to their front.
  void CloseUpStamps(uint64_t first_byte, size_t size, char* bytes) const {
    const uint64_t step = stream_bytes_per_block();
    for (size_t done = step - first_byte % step; done < size; done += step) {
      std::memmove(bytes + done,
                   bytes + Place(first_byte + done) - Place(first_byte),
                   std::min<uint64_t>(step, size - done));
    }
  }
  uint64_t StreamBytes(uint64_t file_bytes) const {
    if (file_bytes < sizeof(pmem::FileHeader)) return 0;
    file_bytes -= sizeof(pmem::FileHeader);
    const uint64_t rest = file_bytes % block_bytes_;
    return file_bytes / block_bytes_ * stream_bytes_per_block() +
           (rest > sizeof(Stamp) ? rest - sizeof(Stamp) : 0);
  }

 private:
  uint64_t block_bytes_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_FORMAT_ARCHIVE_FORMAT_H_
