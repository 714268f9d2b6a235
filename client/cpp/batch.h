// A batch on its way to the daemon, and the lane that it was made in.

#ifndef FIRMLOG_CLIENT_CPP_BATCH_H_
#define FIRMLOG_CLIENT_CPP_BATCH_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "client/cpp/deadline.h"
#include "client/cpp/transport.h"
#include "firmlog/limits.h"
#include "firmlog/writer.h"

namespace firmlog::client {

// One writer's appends, all the independent appends to one log, or all commits.
// The pipeline's mutex guards what changes.
struct Lane {
  std::string log;
  uint64_t log_id = 0;  // Fixed for a writer. Other lanes learn it.
  uint64_t fence_token = 0;
  bool is_writer = false;
  bool merges = true;
  size_t window = kClientWindowBatches;  // Its batches wait behind so many.
  std::string producer;
  uint64_t next_sequence = 0;

  uint64_t last_number = 0;
  const std::shared_ptr<Batch>* open = nullptr;  // That batch, if it merges.
  // A writer's batches past this number must not commit.
  uint64_t stopped_at = UINT64_MAX;
  WriterProgress progress;
};

// The records of one call, or of several that were merged. The pipeline's mutex
// guards it, except that anybody may read the answer once it is done.
struct Batch {
  static constexpr uint32_t kDone = 1;
  static constexpr uint32_t kNudge = 2;

  bool done() const { return (state.load() & kDone) != 0; }
  uint64_t number() const { return view.numbering->batch_number; }

  // A futex word: kDone, plus kNudge for each wake-up before that.
  std::atomic<uint32_t> state = 0;
  uint32_t sleepers = 0;
  Pipeline* pipeline = nullptr;  // Valid until it is done.

  std::shared_ptr<Lane> lane;
  BatchView view;  // It is in doubt if this says `resent`.
  std::string records;
  uint32_t count = 0;
  bool asynchronous = false;  // One of its callers may never wait for it.
  Time first_deadline;        // Of its first call.
  Time deadline;              // The latest of its calls'.
  time_t first_sent = 0;
  std::stop_token stop;  // Of all its calls.

  absl::StatusOr<AppendResult> answer;
  std::vector<AppendResult> parts;  // Of a commit.
};

}  // namespace firmlog::client

#endif  // FIRMLOG_CLIENT_CPP_BATCH_H_
