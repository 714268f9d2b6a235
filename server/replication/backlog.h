// Recent entries, kept in memory for members that are behind.

#ifndef FIRMLOG_SERVER_REPLICATION_BACKLOG_H_
#define FIRMLOG_SERVER_REPLICATION_BACKLOG_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

namespace firmlog::replication {

// Entries travel end to end, each as u32 size, u64 epoch, payload.
struct ShippedEntry {
  uint64_t epoch = 0;
  std::string_view payload;
};

// Null at the end, and if what is left is not an entry.
std::optional<ShippedEntry> TakeShippedEntry(std::string_view& entries);

// One thread.
class Backlog {
 public:
  struct Slice {
    uint64_t previous = 0;
    uint64_t last = 0;
    std::string entries;
  };

  explicit Backlog(size_t max_bytes) : max_bytes_(max_bytes) {}

  // In order, with no gaps.
  void Add(uint64_t sequence, uint64_t epoch, std::string_view payload);
  // For a journal that ends at `sequence`, in case no entry was ever added.
  void StartAfter(uint64_t sequence);
  // Drops what nobody needs, and committed entries past its size.
  void Trim(uint64_t all_have, uint64_t committed);

  uint64_t end() const { return first_ - 1 + places_.size(); }
  bool Reaches(uint64_t previous) const { return previous + 1 >= first_; }
  // Of the entries that it has after `previous`, up to and including `last`.
  uint64_t BytesBetween(uint64_t previous, uint64_t last) const;
  // At least one entry, if there is any, and up to about `max_bytes`.
  Slice After(uint64_t previous, size_t max_bytes) const;

 private:
  struct Chunk {
    uint64_t place;
    std::string bytes;
  };

  // Where the entry starts, counting every byte ever added.
  uint64_t PlaceOf(uint64_t sequence) const;

  const size_t max_bytes_;
  std::deque<Chunk> chunks_;
  std::deque<uint64_t> places_;
  uint64_t first_ = 1;
  uint64_t end_place_ = 0;
};

}  // namespace firmlog::replication

#endif  // FIRMLOG_SERVER_REPLICATION_BACKLOG_H_
