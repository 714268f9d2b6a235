// Where in a ring's arena each batch goes.

#ifndef FIRMLOG_CLIENT_RING_ARENA_H_
#define FIRMLOG_CLIENT_RING_ARENA_H_

#include <cstddef>
#include <optional>

#include "common/ring_layout.h"

namespace firmlog::ring {

// Batches are freed in the order that they were placed, so the bytes in use run
// from `tail` to `head`, wrapping round if head < tail. Returns an offset for
// `size` more bytes, or nothing if they must wait.
inline std::optional<size_t> PlaceInArena(size_t tail, size_t head,
                                          size_t size) {
  if (head < tail) {
    return head + size < tail ? std::optional(head) : std::nullopt;
  }
  // Going back to the start as soon as there is ample room there keeps small
  // traffic on a few pages, and the rest of the arena unallocated.
  constexpr size_t kAmpleBytes = size_t{64} << 10;
  if (tail >= kAmpleBytes + 2 * (head - tail + size)) return 0;
  if (head + size <= kArenaBytes) return head;
  return size < tail ? std::optional<size_t>(0) : std::nullopt;
}

}  // namespace firmlog::ring

#endif  // FIRMLOG_CLIENT_RING_ARENA_H_
