// The file in which a checkpoint keeps the short ends of many segments, so that
// it need not write to each.
//
//   tails = copy, copy
//   copy  = FileHeader, TailFields..., the bytes of each tail in turn, zeros to
//           the end of a block
//
// Each tail checks by itself, and as a whole. With one copy, a damaged byte
// would cost all its records, and a bad sector those of many logs.

#ifndef FIRMLOG_SERVER_ENGINE_FORMAT_TAILS_FORMAT_H_
#define FIRMLOG_SERVER_ENGINE_FORMAT_TAILS_FORMAT_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "pmem/file_header.h"
#include "server/engine/format/entry_format.h"

namespace firmlog::engine {

struct TailFields {
  uint64_t log_id = 0;
  Position first;      // Of its segment.
  uint64_t place = 0;  // In that. All before it is durable there.
  uint64_t at = 0;     // Where its bytes are in this copy.
  uint32_t size = 0;
  uint32_t crc = 0;  // Of the store's id, the other fields and the bytes.
};
static_assert(sizeof(TailFields) == 48);

// It borrows its bytes, which begin and end between frames.
struct StoredTail {
  uint64_t log_id = 0;
  Position first;
  uint64_t place = 0;
  std::string_view bytes;
};

constexpr pmem::FileLabel TailsLabel(const pmem::StoreId& store) {
  return {.kind = pmem::FileKind::kTails, .store = store};
}

std::string EncodeTails(const pmem::StoreId& store,
                        std::span<const StoredTail> tails);
// Those that are intact in either copy, and of this store.
std::vector<StoredTail> DecodeTails(const pmem::StoreId& store,
                                    std::string_view file);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_FORMAT_TAILS_FORMAT_H_
