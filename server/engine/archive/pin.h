// Keeps segments whole through trims and deletes, until the disk is full.

#ifndef FIRMLOG_SERVER_ENGINE_ARCHIVE_PIN_H_
#define FIRMLOG_SERVER_ENGINE_ARCHIVE_PIN_H_

#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "server/engine/archive/catalog.h"

namespace firmlog::engine {

// It starts with every segment there is, and takes in each new one until
// Narrow(). One thread at a time; each call takes the catalog's lock. The
// catalog must outlive it.
class Pin {
 public:
  explicit Pin(Catalog& catalog);
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;
  ~Pin();

  // Keeps only the segments that hold records of these logs, and returns them
  // in order of log id and offset. Call it once.
  std::vector<Extent> Narrow(const std::map<uint64_t, LogView>& logs);

  // The rest are about the first of those that has not been dropped.

  // See SegmentBuffer::CopyBuffered().
  size_t CopyBuffered(uint64_t place, std::span<char> out) const;
  // Whether it is still whole from `place` on. Ask after reading.
  bool Kept(uint64_t place) const;
  void DropFront();

 private:
  Catalog& catalog_;
  SegmentList segments_;  // Under the catalog's lock.
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_ARCHIVE_PIN_H_
