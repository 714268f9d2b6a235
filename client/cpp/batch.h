// A batch on its way to the daemon, and the lane that numbers it.

#ifndef FIRMLOG_CLIENT_CPP_BATCH_H_
#define FIRMLOG_CLIENT_CPP_BATCH_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "client/cpp/deadline.h"
#include "firmlog/types.h"
#include "firmlog/writer.h"

namespace firmlog::client {

// One writer's appends, or all the independent appends to one log.
struct Lane {
  // These never change.
  std::string log;
  uint64_t log_id = 0;
  uint64_t fence_token = 0;
  bool is_writer = false;
  bool is_named = false;  // The caller chose its producer.
  bool merges = true;

  // The pipeline's mutex guards the rest.
  std::string producer;  // Empty if batches are never sent twice.
  uint64_t next_sequence = 1;
  size_t in_flight = 0;
  // Its newest batch, while later calls can still join that.
  Batch* open = nullptr;
  // The name may now belong to another log.
  bool stale = false;
  // A writer's batches past this ordinal must not commit.
  uint64_t stopped_at = UINT64_MAX;
  WriterProgress progress;
};

// The records of one call, or of several that were merged. The pipeline's mutex
// guards it, except that anybody may read the answer once it is done.
struct Batch {
  static constexpr uint32_t kDone = 1;
  static constexpr uint32_t kNudge = 2;
  static constexpr uint32_t kSpareReferences = 1U << 31;

  bool done() const {
    return (state.load(std::memory_order_acquire) & kDone) != 0;
  }
  void Release() {
    if (references.fetch_sub(1, std::memory_order_acq_rel) == 1) delete this;
  }

  // One for the list that it is in, and one for each future. Until it is done
  // it also has spare ones, so that a new future needs no atomic operation.
  std::atomic<uint32_t> references = 1;
  uint32_t spare_references = 0;
  // A futex word: kDone, plus kNudge for each wake-up before that.
  std::atomic<uint32_t> state = 0;
  uint32_t sleepers = 0;
  Pipeline* pipeline = nullptr;  // Valid until it is done.
  Batch* next = nullptr;

  std::shared_ptr<Lane> lane;
  uint64_t ordinal = 0;  // Its place among all of the client's batches.
  std::string records;
  uint32_t count = 0;
  uint64_t fence_token = 0;
  uint64_t expected_next_lsn = 0;
  std::optional<uint64_t> expected_key_lsn;
  bool asynchronous = false;  // One of its callers may never wait for it.
  Time first_deadline;        // Of its first call.
  Time deadline;              // The latest of its calls'.
  std::stop_token stop;       // Of all its calls.

  // Set when it is sent.
  std::string producer;
  uint64_t sequence = 0;
  Time first_sent;
  // An attempt went unanswered, so it must be sent again as it was.
  bool uncertain = false;

  // The answer.
  absl::Status error;
  AppendResult result;
};

// A queue that allocates nothing. It holds one reference to each batch.
class BatchList {
 public:
  BatchList() = default;
  BatchList(BatchList&& other) noexcept { PushFront(other); }
  ~BatchList() {
    while (!empty()) PopFront().Release();
  }

  bool empty() const { return size_ == 0; }
  size_t size() const { return size_; }
  // Null if it is empty. Batch::next leads to the rest.
  Batch* front() const { return front_; }

  void PushBack(Batch& batch) {
    batch.next = nullptr;
    (empty() ? front_ : back_->next) = &batch;
    back_ = &batch;
    ++size_;
  }
  Batch& PopFront() {
    --size_;
    return *std::exchange(front_, front_->next);
  }
  // Moves all of `other` ahead of this list's batches.
  void PushFront(BatchList& other) {
    if (other.empty()) return;
    if (empty()) back_ = other.back_;
    other.back_->next = front_;
    front_ = std::exchange(other.front_, nullptr);
    size_ += std::exchange(other.size_, 0);
  }

 private:
  Batch* front_ = nullptr;
  Batch* back_ = nullptr;
  size_t size_ = 0;
};

}  // namespace firmlog::client

#endif  // FIRMLOG_CLIENT_CPP_BATCH_H_
