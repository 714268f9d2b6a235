// Where a client is in one partition, between its fetches.

#ifndef FIRMLOG_SERVER_KAFKA_EXCHANGE_POSITION_H_
#define FIRMLOG_SERVER_KAFKA_EXCHANGE_POSITION_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "server/engine/engine.h"
#include "server/kafka/protocol/record_batch.h"

namespace firmlog::kafka {

// Every call may wait for the disk. One thread at a time.
class Position {
 public:
  struct Filling {
    engine::ReadProgress progress;
    bool is_full = false;
  };

  // `held_bytes` counts what it has read ahead, and must outlive it.
  explicit Position(std::atomic<size_t>& held_bytes)
      : held_bytes_(held_bytes) {}
  ~Position() { TakeAhead(); }

  // For a fetch from `lsn` of at most `max_bytes`. The rest need it to succeed.
  absl::Status MoveTo(engine::Engine& engine, LogRef log, uint64_t lsn,
                      size_t max_bytes);
  // Adds records while the batch stays within `max_bytes`, or is empty and
  // `takes_one`. A failure may come after some.
  absl::StatusOr<Filling> Fill(BatchWriter& batch, size_t max_bytes,
                               bool takes_one);
  // Makes the next fetch's batch, while the client is busy with the last.
  void ReadAhead(size_t max_bytes);
  engine::Reader& reader() const { return *reader_; }

  uint64_t last_fetch = 0;

 private:
  bool IsAt(uint64_t lsn, size_t max_bytes);
  BatchWriter TakeAhead();

  std::atomic<size_t>& held_bytes_;
  std::unique_ptr<engine::Reader> reader_;
  BatchWriter ahead_;  // It ends where the reader is.
  uint64_t ahead_lsn_ = 0;
};

}  // namespace firmlog::kafka

#endif  // FIRMLOG_SERVER_KAFKA_EXCHANGE_POSITION_H_
