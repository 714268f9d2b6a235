// The attached rings, and news of their sockets for the sequencer.

#ifndef FIRMLOG_SERVER_RING_SWITCHBOARD_H_
#define FIRMLOG_SERVER_RING_SWITCHBOARD_H_

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>

#include "absl/status/statusor.h"
#include "pmem/unique_fd.h"
#include "server/ring/attached_ring.h"

namespace firmlog::server {

inline constexpr size_t kMaxRings = 1024;

// A set of ring indexes that any thread adds to and one takes from.
class RingSet {
 public:
  bool any() const { return any_.load(); }

  void Add(size_t index) {
    words_[index / 64].fetch_or(uint64_t{1} << (index % 64));
    any_.store(true);
  }

  template <typename Visitor>
  void TakeEach(const Visitor& visit) {
    any_.store(false);
    for (size_t i = 0; i < words_.size(); ++i) {
      if (words_[i].load() == 0) continue;
      for (uint64_t bits = words_[i].exchange(0); bits != 0; bits &= bits - 1) {
        visit(i * 64 + std::countr_zero(bits));
      }
    }
  }

 private:
  alignas(64) std::atomic<bool> any_ = false;
  std::array<std::atomic<uint64_t>, kMaxRings / 64> words_{};
};

// Its thread does what would cost the sequencer a system call: it sees clients
// hang up, frees their rings, and answers doorbells while the sequencer is
// awake. A sleeping sequencer answers them itself, which saves a wake-up.
class Switchboard {
 public:
  // `wake` makes the sequencer look at news().
  static absl::StatusOr<std::unique_ptr<Switchboard>> Start(
      std::function<void()> wake);
  // Closes every ring. The sequencer must have stopped using them.
  ~Switchboard();

  // For one thread at a time, which may add a ring whenever there is room.
  // One that cannot be watched is hung up on.
  bool HasRoom();
  absl::Status Add(std::unique_ptr<AttachedRing> ring);

  // The rest are for the sequencer.

  // Rings that may have rung or hung up.
  RingSet& news() { return news_; }
  // Null if there is none. A ring stays until Release().
  AttachedRing* ring(size_t index) const { return lines_[index].ring.load(); }
  bool hung_up(size_t index) const { return lines_[index].hung_up.load(); }
  // Gives up a ring that has hung up.
  void Release(size_t index);

  // Readable when some client has rung.
  int doorbells() const { return doorbells_.get(); }
  // Says whether the sequencer watches doorbells() itself.
  void LendDoorbells(bool lent);
  // Turns the doorbells that have rung into news.
  void AnswerDoorbells();

 private:
  struct Line {
    std::atomic<AttachedRing*> ring = nullptr;
    std::atomic<bool> hung_up = false;
  };

  explicit Switchboard(std::function<void()> wake);

  void Run();
  void HangUp(size_t index);
  void FreeReleased();

  const std::function<void()> wake_;
  const pmem::UniqueFd doorbells_;  // An epoll set of every socket's input.
  const pmem::UniqueFd events_;     // The thread's epoll set.
  const pmem::UniqueFd chores_;  // An eventfd for `released_` and `stopping_`.

  std::array<Line, kMaxRings> lines_;
  RingSet news_;
  RingSet released_;
  std::atomic<bool> stopping_ = false;

  std::mutex mutex_;  // Guards `owned_`. The sequencer never takes it.
  std::array<std::unique_ptr<AttachedRing>, kMaxRings> owned_;
  std::thread thread_;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_RING_SWITCHBOARD_H_
