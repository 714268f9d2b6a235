// Who is setting a cursor. docs/security.md has the rules.

#ifndef FIRMLOG_SERVER_ENGINE_BASE_CURSOR_RIGHTS_H_
#define FIRMLOG_SERVER_ENGINE_BASE_CURSOR_RIGHTS_H_

#include <cstdint>
#include <vector>

namespace firmlog::engine {

// The default is a caller that may do anything.
struct CursorRights {
  enum class Level : uint8_t { kRead, kHold, kAdmin };

  Level level = Level::kAdmin;
  // A digest of each of its identities, of which only the low kCursorOwnerBits
  // count. The first owns what it makes. Below kAdmin, there is at least one.
  std::vector<uint64_t> identities;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_BASE_CURSOR_RIGHTS_H_
