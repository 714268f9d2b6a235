// Takes back the times that a wrong clock gave to records, without rewriting
// them.

#ifndef FIRMLOG_SERVER_ENGINE_FORMAT_TIME_CEILINGS_H_
#define FIRMLOG_SERVER_ENGINE_FORMAT_TIME_CEILINGS_H_

#include <algorithm>
#include <array>
#include <cstdint>

namespace firmlog::engine {

// Stored in a log's row. All 0 if its records keep their times.
struct TimeCeilings {
  // No record before `end_lsn` is later than `time`.
  struct Ceiling {
    uint64_t end_lsn;
    int64_t time;
  };

  // Latest first: both fields fall along it.
  std::array<Ceiling, 3> list;

  int64_t Limit(uint64_t lsn, int64_t time) const {
    for (const Ceiling& ceiling : list) {
      if (lsn >= ceiling.end_lsn) break;
      time = std::min(time, ceiling.time);
    }
    return time;
  }

  // Past three, the oldest gives way to the next, which only delays expiry.
  void Add(Ceiling latest) {
    TimeCeilings added{{latest}};
    size_t count = 1;
    for (const Ceiling& older : list) {
      if (count < list.size() && older.end_lsn != 0 &&
          older.time < latest.time) {
        added.list[count++] = older;
      }
    }
    *this = added;
  }
};
static_assert(sizeof(TimeCeilings) == 48);

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_FORMAT_TIME_CEILINGS_H_
