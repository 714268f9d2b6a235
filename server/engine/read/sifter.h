// Going through a stretch of a log for the records that may pass a search.

#ifndef FIRMLOG_SERVER_ENGINE_READ_SIFTER_H_
#define FIRMLOG_SERVER_ENGINE_READ_SIFTER_H_

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "server/engine/base/meter.h"
#include "server/engine/base/reader.h"
#include "server/engine/match/matcher.h"
#include "server/engine/read/scanner.h"

namespace firmlog::engine {

// Copies of some of the records in a stretch that has no damage.
struct SiftedStretch {
  struct Kept {
    Position position;
    int64_t time;
    size_t offset;  // In `packed`.
  };

  void Add(Position position, const StoredRecord& stored) {
    kept.push_back({position, stored.time_unix_nanos, packed.size()});
    packed.append(stored.record.packed);
  }
  StoredRecord RecordOf(const Kept& one) const {
    std::string_view rest = std::string_view(packed).substr(one.offset);
    return {one.position.lsn, one.time, NextRecord(rest)};
  }

  Position start;
  Position end;
  // See Sifter.
  std::optional<int64_t> first_time;
  std::optional<int64_t> last_time;
  std::vector<Kept> kept;
  std::string packed;
};

// Like its scanner, it is for one burst of work on one thread.
class Sifter {
 public:
  // A stretch of this size is worth a read, and takes well under a step's time.
  static constexpr size_t kStretchBytes = size_t{256} << 10;

  // It stops before the first record that is at or past any of these, but goes
  // past `offset` to finish a chunk.
  struct End {
    uint64_t lsn = UINT64_MAX;
    uint64_t offset = UINT64_MAX;
    int64_t time = INT64_MAX;
  };

  // The references must outlive it. It adds its bytes to `measurements`.
  Sifter(Scanner& scanner, const Matcher& matcher, Position start,
         Measurements& measurements)
      : scanner_(scanner),
        matcher_(matcher),
        measurements_(measurements),
        start_offset_(start.offset),
        next_(start) {}
  Sifter(const Sifter&) = delete;
  Sifter& operator=(const Sifter&) = delete;
  ~Sifter() { measurements_.searched_bytes += next_.offset - start_offset_; }

  // Offers `take` the records that may pass, in order, and stops at one that it
  // does not take. After a failure, next() is the record that it concerns.
  absl::Status Sift(End end, RecordTaker take);

  // While a record is offered, its own.
  Position next() const { return next_; }
  // Of the records that it has looked at, which may include next().
  std::optional<int64_t> first_time() const { return first_time_; }
  std::optional<int64_t> last_time() const { return last_time_; }

 private:
  // Each returns false if it has to stop. What is amiss in a chunk is left for
  // its frames to report.
  bool Note(int64_t time, const End& end);
  bool SiftChunk(ChunkReader chunk, const End& end, RecordTaker take);
  bool SiftFrame(const Frame& frame, const End& end, RecordTaker take);

  Scanner& scanner_;
  const Matcher& matcher_;
  Measurements& measurements_;
  const uint64_t start_offset_;
  Position next_;
  std::optional<int64_t> first_time_;
  std::optional<int64_t> last_time_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_READ_SIFTER_H_
