// A client's end of one ring.

#ifndef FIRMLOG_CLIENT_RING_CONNECTION_H_
#define FIRMLOG_CLIENT_RING_CONNECTION_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/ring/spinner.h"
#include "common/ring_layout.h"
#include "firmlog/types.h"
#include "pmem/unique_fd.h"

namespace firmlog::ring {

// A firmlog.v1.AppendRequest that borrows its bytes.
struct BatchView {
  LogRef log;
  std::string_view records;  // Packed; see firmlog/records.h.
  std::string_view producer;
  uint64_t sequence = 0;
  uint64_t fence_token = 0;
  uint64_t expected_next_lsn = 0;
  std::optional<uint64_t> expected_key_lsn;
  bool resume = false;
  std::optional<Numbering> numbering;
  bool resent = false;
  bool is_commit = false;  // `records` is a serialized firmlog.v1.Commit.
};

enum class WaitResult : uint8_t { kReady, kTimeout, kInterrupted, kClosed };

// One thread at a time may submit, while one at a time reaps.
class Connection {
 public:
  // An empty `path` means the default socket.
  static absl::StatusOr<std::unique_ptr<Connection>> Attach(
      const std::string& path, Time deadline);

  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // Submitting. Copies the batch into the ring and wakes the daemon if need be,
  // or returns false if the ring is full. Names must be at most kMaxNameBytes,
  // and records at most kMaxEncodedCommitBytes.
  bool TrySubmit(const BatchView& batch);

  // Reaping. The oldest answer, valid until Pop(), or null if there is none.
  const Completion* Peek() const;
  // That answer's results, if it is a stored commit's.
  std::span<const PartResult> PeekParts() const;
  void Pop();
  // Waits for Peek() to have an answer: polls for `spin`, then sleeps. After
  // kClosed, the unanswered batches may or may not have been stored.
  WaitResult Wait(Duration timeout, Duration spin);
  // Whether a Wait() has found the daemon gone.
  bool closed() const { return closed_; }

  // Any thread. Ends the current Wait() or, failing that, the next that finds
  // no answer.
  void Interrupt();
  // Batches submitted and not popped.
  uint64_t in_flight() const;

 private:
  Connection(pmem::UniqueFd socket, pmem::UniqueFd interrupt_fd,
             Mapping* mapping);

  // Reserves `size` bytes for the next submission; null if there is no room.
  char* Reserve(uint64_t number, size_t size);
  // Whether the daemon last ran on this CPU. Tells it ours.
  bool SharesCpu();
  // Blocks until the doorbell, a hang-up, an interrupt or the deadline.
  void Sleep(Time deadline);
  void DrainSocket();

  const pmem::UniqueFd socket_;
  const pmem::UniqueFd interrupt_fd_;
  Mapping* const mapping_;

  // The submitter's.
  alignas(64) std::atomic<uint64_t> submitted_ = 0;
  size_t arena_head_ = 0;
  // By slot: where the arena's bytes in use start while that one is the oldest.
  std::array<uint32_t, kSlots> arena_tails_{};

  // The reaper's.
  alignas(64) std::atomic<uint64_t> reaped_ = 0;
  std::atomic<bool> interrupted_ = false;
  bool closed_ = false;
  uint32_t cpu_ = 0;
  Spinner spinner_;
};

// The error in a completion that has kCompletionFailed.
absl::Status ErrorOf(const Completion& completion);

}  // namespace firmlog::ring

#endif  // FIRMLOG_CLIENT_RING_CONNECTION_H_
