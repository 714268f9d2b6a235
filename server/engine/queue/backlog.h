// Finds in the archive the records that a queue may hand out next.

#ifndef FIRMLOG_SERVER_ENGINE_QUEUE_BACKLOG_H_
#define FIRMLOG_SERVER_ENGINE_QUEUE_BACKLOG_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "server/engine/base/tuning.h"
#include "server/engine/queue/queue_image.h"
#include "server/engine/read/scanner.h"

namespace firmlog::engine {

// It reads on only when it is asked to, and keeps no record. With order by key,
// it keeps the places of a few that wait behind each key's oldest. For the rest
// it goes over the log again, so a hot key costs time and not memory, and never
// hides the other keys. One thread.
class Backlog {
 public:
  // A key with unfinished records.
  struct Key {
    std::string bytes;
    bool has_head = false;  // One was given out, and is not finished.
    std::vector<Position> waiting;
    // If its LSN is not 0, the key's records from here on are not in `waiting`.
    Position resume;
    uint64_t full_in_pass = 0;
  };

  // A record that may be handed out now, or else needs no work.
  struct Found {
    enum Kind : uint8_t { kWork, kLost, kForAnotherQueue };

    Position position;
    Key* key = nullptr;  // Null if it has no order. Good until Finished().
    Kind kind = kWork;
  };

  // `image` must be whole. It and `tuning` must outlive this.
  Backlog(const QueueRow& queue, const QueueImage& image, const Tuning& tuning)
      : queue_id_(queue.id),
        image_(image),
        order_by_key_(queue.settings.order_by_key != 0),
        tuning_(tuning) {}

  // It has looked at every record below this.
  uint64_t frontier() const { return std::max(frontier_.lsn, image_.floor()); }
  // Whether some key waits for Refill().
  bool starving() const { return starving_ != 0; }

  // Whether it has yet to find some record that an earlier term had leased.
  bool seating() const { return seated_ < image_.leased().size(); }
  // Finds some of those, before anything else. Each keeps its key, even from an
  // earlier record that has been redriven. So it fails, and stays where it is,
  // while the bucket has yet to give a key.
  absl::Status Seat(Scanner& scanner, std::vector<Found>& found);

  // These read about Tuning::queue_scan_bytes at most, and add to `found` even
  // if they then fail.
  absl::Status Advance(Scanner& scanner, size_t wanted,
                       std::vector<Found>& found);
  absl::Status Refill(Scanner& scanner, std::vector<Found>& found);

  // The key's oldest record is finished. Adds the next, if that is known.
  void Finished(Key& key, std::vector<Found>& found);

 private:
  // Visits unfinished records among `count` from `at` on and below `end_lsn`,
  // while `visit` returns true, and moves `at` past them.
  template <typename Visit>
  absl::Status Walk(Scanner& scanner, Position& at, uint64_t end_lsn,
                    size_t count, size_t likely_count, Visit visit);
  Found::Kind KindOf(const Scanner& scanner, const Frame& frame) const;
  Key& KeyOf(std::string_view whole);
  // False, with the key set to resume there, if it has no room.
  bool Place(Key& key, Position position, std::vector<Found>& found);
  void Forget(const Key& key);

  const uint64_t queue_id_;
  const QueueImage& image_;
  const bool order_by_key_;
  const Tuning& tuning_;
  Position frontier_;  // An LSN of 0 until it first reads.
  absl::flat_hash_map<absl::string_view, std::unique_ptr<Key>> keys_;
  std::vector<Key*> overflowed_;  // Those with a `resume`.
  size_t starving_ = 0;           // Of those, with no head.
  size_t waiting_ = 0;            // In all keys.
  uint64_t passes_ = 0;
  size_t seated_ = 0;
  absl::flat_hash_set<uint64_t> found_early_;  // By Seat().
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_QUEUE_BACKLOG_H_
