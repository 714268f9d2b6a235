#include "server/kafka/protocol/codecs.h"

#include <lz4frame.h>
#include <snappy.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <array>
#include <memory>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"
#include "pmem/check.h"
#include "server/kafka/protocol/errors.h"

namespace firmlog::kafka {
namespace {

// These two stand in for a size.
constexpr size_t kDamaged = SIZE_MAX;
constexpr size_t kOverflows = SIZE_MAX - 1;

size_t Gunzip(std::string_view in, std::span<char> room) {
  z_stream stream{};
  FIRMLOG_CHECK(inflateInit2(&stream, MAX_WBITS + 16) == Z_OK);
  const absl::Cleanup end = [&stream] { inflateEnd(&stream); };
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(in.data()));
  stream.avail_in = in.size();
  stream.next_out = reinterpret_cast<Bytef*>(room.data());
  stream.avail_out = room.size();
  do {
    if (inflate(&stream, Z_FINISH) != Z_STREAM_END) {
      return stream.avail_out == 0 ? kOverflows : kDamaged;
    }
    inflateReset(&stream);
  } while (stream.avail_in != 0);
  return room.size() - stream.avail_out;
}

size_t UnsnapBlock(std::string_view in, std::span<char> room) {
  size_t size = 0;
  if (!snappy::GetUncompressedLength(in.data(), in.size(), &size))
    return kDamaged;
  if (size > room.size()) return kOverflows;
  return snappy::RawUncompress(in.data(), in.size(), room.data()) ? size
                                                                  : kDamaged;
}

// One block, or Java's header and blocks that each follow their size.
size_t Unsnap(std::string_view in, std::span<char> room) {
  constexpr std::string_view kJavaMagic("\x82SNAPPY\0", 8);
  if (!in.starts_with(kJavaMagic)) return UnsnapBlock(in, room);
  ByteReader reader(in);
  reader.Take(kJavaMagic.size() + 2 * sizeof(int32_t));
  size_t size = 0;
  while (!reader.rest().empty()) {
    const size_t more =
        UnsnapBlock(reader.Take(reader.Big<uint32_t>()), room.subspan(size));
    if (more >= kOverflows) return more;
    size += more;
  }
  return size;
}

size_t Unlz4(std::string_view in, std::span<char> room) {
  thread_local const auto context = [] {
    LZ4F_dctx* made = nullptr;
    FIRMLOG_CHECK(LZ4F_createDecompressionContext(&made, LZ4F_VERSION) == 0);
    return std::shared_ptr<LZ4F_dctx>(made, LZ4F_freeDecompressionContext);
  }();
  LZ4F_resetDecompressionContext(context.get());
  size_t size = 0;
  do {
    size_t made = room.size() - size;
    size_t taken = in.size();
    // Anything but 0 is an error, or a frame that has not ended.
    if (LZ4F_decompress(context.get(), room.data() + size, &made, in.data(),
                        &taken, nullptr) != 0) {
      return size + made == room.size() ? kOverflows : kDamaged;
    }
    size += made;
    in.remove_prefix(taken);
  } while (!in.empty());
  return size;
}

// In one go, so that it needs neither a stated size nor a window.
size_t Unzstd(std::string_view in, std::span<char> room) {
  thread_local const std::shared_ptr<ZSTD_DCtx> context(ZSTD_createDCtx(),
                                                        ZSTD_freeDCtx);
  const size_t size = ZSTD_decompressDCtx(context.get(), room.data(),
                                          room.size(), in.data(), in.size());
  if (ZSTD_isError(size) == 0) return size;
  return ZSTD_getErrorCode(size) == ZSTD_error_dstSize_tooSmall ? kOverflows
                                                                : kDamaged;
}

}  // namespace

absl::StatusOr<std::string_view> Decompress(int codec,
                                            std::string_view compressed,
                                            std::span<char> room) {
  constexpr std::array kCodecs = {Gunzip, Unsnap, Unlz4, Unzstd};
  if (codec == 0) return compressed;
  if (codec > std::ssize(kCodecs)) {
    return Fail(Error::kUnsupportedCompressionType,
                "the batch has an unknown codec");
  }
  const size_t size = kCodecs[codec - 1](compressed, room);
  if (size == kDamaged)
    return Fail(Error::kInvalidRecord, "the batch cannot be decompressed");
  if (size == kOverflows) {
    return Fail(Error::kMessageTooLarge,
                absl::StrFormat("the batch decompresses to over %d bytes",
                                room.size()));
  }
  return std::string_view(room.data(), size);
}

}  // namespace firmlog::kafka
