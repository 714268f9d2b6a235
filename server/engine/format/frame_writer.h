// Lays frames out in a segment's blocks.

#ifndef FIRMLOG_SERVER_ENGINE_FORMAT_FRAME_WRITER_H_
#define FIRMLOG_SERVER_ENGINE_FORMAT_FRAME_WRITER_H_

#include <array>
#include <cstdint>
#include <string_view>

#include "server/engine/format/archive_format.h"

namespace firmlog::engine {

// It writes to memory that has room for the frames and their stamps. Keep it on
// the stack, so that its fields can stay in registers.
class FrameWriter {
 public:
  // `block_room` is how much of the stream fits in before the next stamp.
  FrameWriter(char* to, uint64_t salt, BlockLayout layout, Position position,
              uint64_t block_room)
      : to_(to),
        salt_(salt),
        layout_(layout),
        position_(position),
        block_room_(block_room) {}

  void Add(int64_t time, std::string_view packed, std::string_view link) {
    uint32_t crc = pmem::Crc32c(FrameSeed(salt_, position_, time), packed);
    if (!link.empty()) crc = pmem::Crc32c(crc, link);
    if (const size_t size = kFramePrefixBytes + packed.size();
        link.empty() && size <= block_room_) {
      to_ = pmem::StoreBytes(packed, pmem::Store(time, pmem::Store(crc, to_)));
      block_room_ -= size;
      position_.offset += size;
    } else {
      std::array<char, kFramePrefixBytes> prefix{};
      pmem::Store(time, pmem::Store(crc, prefix.data()));
      const Stamp stamp{position_, time};
      AddSplitting({prefix.data(), prefix.size()}, stamp);
      AddSplitting(packed, stamp);
      AddSplitting(link, stamp);
    }
    ++position_.lsn;
  }

  const char* end() const { return to_; }

 private:
  void AddSplitting(std::string_view bytes, Stamp stamp) {
    while (!bytes.empty()) {
      if (block_room_ == 0) {
        stamp.crc = StampCrc(salt_, position_.offset, stamp);
        to_ = pmem::Store(stamp, to_);
        block_room_ = layout_.stream_bytes_per_block();
      }
      const std::string_view part = bytes.substr(0, block_room_);
      to_ = pmem::StoreBytes(part, to_);
      bytes.remove_prefix(part.size());
      block_room_ -= part.size();
      position_.offset += part.size();
    }
  }

  char* to_;
  const uint64_t salt_;
  const BlockLayout layout_;
  Position position_;
  uint64_t block_room_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_FORMAT_FRAME_WRITER_H_
