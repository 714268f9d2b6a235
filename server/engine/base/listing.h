// Many logs at once, with what the API does not show of them.

#ifndef FIRMLOG_SERVER_ENGINE_BASE_LISTING_H_
#define FIRMLOG_SERVER_ENGINE_BASE_LISTING_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "firmlog/types.h"

namespace firmlog::engine {

struct Listing {
  // The names from `begin` up to `end`.
  struct Range {
    std::string begin;
    std::string end;
  };

  static Range Everything() { return {"", "\x7f"}; }

  std::vector<Range> ranges;
  // The cursor to list with each log; if it is empty, all.
  std::optional<std::string> cursor;
  bool allow_stale = false;  // See Command.
};

struct ListedCursor {
  std::string name;
  uint64_t next_lsn = 0;
  bool holds = false;
  std::string note;
};

struct ListedLog {
  LogInfo info;
  std::string note;
  // No writer's time is further ahead of its record's own time.
  uint64_t writers_lead_nanos = 0;
  std::vector<ListedCursor> cursors;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_BASE_LISTING_H_
