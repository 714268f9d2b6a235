// Takes a chunk apart, record by record. chunk_codec.h has its form.

#ifndef FIRMLOG_SERVER_ENGINE_FORMAT_CHUNK_READER_H_
#define FIRMLOG_SERVER_ENGINE_FORMAT_CHUNK_READER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "server/engine/format/chunk_table.h"

namespace firmlog::engine {

inline constexpr uint64_t kShapeHasSize = 1;
inline constexpr uint64_t kShapeHasTime = 2;
inline constexpr int kShapeShift = 22;
inline constexpr uint32_t kRecordHasLabels = kRecordHasKey | kRecordHasHeaders;

// Its parts are as they were stored: nothing has checked the labels' form.
struct ChunkRecord {
  // The packed record, which lives in `buffer`.
  std::string_view Pack(std::string& buffer) const;
  // Without its word.
  size_t size() const {
    return ((flags & kRecordHasTime) != 0 ? sizeof(writer_time) : 0) +
           labels.size() + body.size();
  }

  Position position;
  int64_t time = 0;
  uint32_t flags = 0;
  uint64_t writer_time = 0;
  std::string_view labels;  // The key and the headers.
  std::string_view body;
  std::optional<KeyLink> link;
};

// It and what it gives are valid until this thread next opens a chunk.
class ChunkReader {
 public:
  // Null if `chunk` is malformed.
  static std::optional<ChunkReader> Open(const ChunkTable& table, size_t index,
                                         std::string_view chunk);

  // False after the last record, and at a malformed one.
  bool Next(ChunkRecord& record);
  // Whether it has given every record.
  bool is_done() const {
    return next_.lsn == end_.first.lsn && next_.offset == end_.first.offset;
  }

  Position next() const { return next_; }
  // Its time is not before that of the chunk's last record.
  const ChunkRow& end() const { return end_; }
  // Where the bodies end. They lie in order, each followed by a newline.
  const char* text_end() const { return text_.end(); }

 private:
  // Past its end it gives zeros, and is no longer ok().
  class Column {
   public:
    explicit Column(std::string_view bytes) : rest_(bytes) {}

    std::string_view Take(uint64_t size) {
      ok_ &= size <= rest_.size();
      const std::string_view taken = rest_.substr(0, size);
      rest_.remove_prefix(taken.size());
      return taken;
    }
    uint64_t TakeVarint() {
      uint64_t value = 0;
      for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
        const uint64_t byte = static_cast<uint8_t>(rest_.front());
        rest_.remove_prefix(1);
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80) return value;
      }
      ok_ = false;
      return 0;
    }
    uint64_t TakeChange() {
      const uint64_t zigzag = TakeVarint();
      return zigzag >> 1 ^ -(zigzag & 1);
    }
    size_t LineSize() const { return rest_.find('\n'); }
    const char* end() const { return rest_.data() + rest_.size(); }
    bool ok() const { return ok_; }

   private:
    std::string_view rest_;
    bool ok_ = true;
  };

  ChunkReader(const ChunkTable& table, size_t index, std::string_view notes,
              std::string_view text);

  Column labels_;
  Column shapes_;
  Column numbers_;
  Column text_;
  bool index_keys_;
  Position next_;
  ChunkRow end_;
  uint64_t time_;
  uint64_t writer_time_;
};

// These are here so that a loop over the records is one function.

inline bool ChunkReader::Next(ChunkRecord& record) {
  if (next_.lsn >= end_.first.lsn) return false;
  const uint64_t shape = shapes_.TakeVarint();
  const uint32_t flags = shape << kShapeShift & ~kRecordSizeMask;
  if ((shape & kShapeHasTime) != 0) time_ += numbers_.TakeChange();
  if ((flags & kRecordHasTime) != 0) writer_time_ += numbers_.TakeChange();
  record.position = next_;
  record.time = static_cast<int64_t>(time_);
  record.flags = flags;
  record.writer_time = writer_time_;
  record.labels =
      labels_.Take((flags & kRecordHasLabels) != 0 ? shapes_.TakeVarint() : 0);
  record.body = text_.Take((shape & kShapeHasSize) != 0 ? shapes_.TakeVarint()
                                                        : text_.LineSize());
  text_.Take(1);
  record.link.reset();
  if (index_keys_ && (flags & kRecordHasKey) != 0) {
    record.link = {next_.lsn + numbers_.TakeChange(),
                   next_.offset + numbers_.TakeChange()};
  }
  const size_t frame_bytes =
      kMinFrameBytes + record.size() + (record.link ? sizeof(KeyLink) : 0);
  if (frame_bytes > end_.first.offset - next_.offset || !shapes_.ok() ||
      !numbers_.ok() || !labels_.ok() || !text_.ok()) {
    return false;
  }
  next_ = {next_.lsn + 1, next_.offset + frame_bytes};
  return true;
}

inline std::string_view ChunkRecord::Pack(std::string& buffer) const {
  const size_t bytes = kRecordWordBytes + size();
  if (buffer.size() < bytes) buffer.resize(bytes);
  char* to = pmem::Store<uint32_t>(flags | size(), buffer.data());
  if ((flags & kRecordHasTime) != 0) to = pmem::Store(writer_time, to);
  if (!labels.empty()) to = pmem::StoreBytes(labels, to);
  pmem::StoreBytes(body, to);
  return {buffer.data(), bytes};
}

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_FORMAT_CHUNK_READER_H_
