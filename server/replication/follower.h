// Following one epoch's leader: aligning the journal with it, and copying.

#ifndef FIRMLOG_SERVER_REPLICATION_FOLLOWER_H_
#define FIRMLOG_SERVER_REPLICATION_FOLLOWER_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "server/replication/context.h"

namespace firmlog::replication {

// The last entry that two journals share. One leader makes all of an epoch's
// entries, so they agree up to the earlier end of their last common epoch. Null
// if the histories are too short to have one.
std::optional<uint64_t> LastSharedEntry(
    std::span<const engine::EpochStart> own, uint64_t own_end,
    std::span<const engine::EpochStart> leaders);

class Follower {
 public:
  // `context` must outlive it. The leader's epoch is promised.
  Follower(Context& context, std::string leader)
      : context_(context),
        leader_(std::move(leader)),
        moved_at_(context.now),
        served_at_(context.now) {}

  const std::string& leader() const { return leader_; }

  // Returns how to restart, if that is the only way on.
  std::optional<Restart> OnAppend(Append append);
  // Copies, commits and acknowledges. Returns whether it copied anything.
  bool Step();
  bool waits_for_room() const { return !incoming_.empty(); }
  // Why it may get nothing more that is committed, though it hears its leader;
  // or empty.
  std::string Hindrance() const;
  void Leave() { ack_.leaving = ack_due_ = true; }

 private:
  struct Incoming {
    std::string entries;
    size_t taken = 0;
  };

  std::optional<Restart> Align(std::span<const engine::EpochStart> history,
                               uint64_t leaders_commit);
  std::optional<Restart> AskForCopy(Restart how, std::string_view why);
  bool WouldGainFromACopy() const;
  bool Copy(const ShippedEntry& entry);
  void Receive(uint64_t previous, std::string entries);
  bool CopyIncoming();

  Context& context_;
  const std::string leader_;
  // Of the leader's history, once it is aligned.
  engine::EpochStart start_;
  uint64_t epoch_before_ = 0;
  Ack ack_;
  bool ack_due_ = false;
  std::deque<Incoming> incoming_;
  size_t incoming_bytes_ = 0;
  uint64_t committed_ = 0;
  uint64_t all_have_ = 0;
  std::optional<uint64_t> catch_up_to_;

  uint64_t leaders_commit_ = 0;  // Even while it is not aligned.
  uint64_t own_commit_ = 0;
  Time moved_at_;  // When that last rose, or was the leader's.
  bool stranded_ = false;
  Time served_at_;              // When its leader last was not.
  bool knows_time_ = false;     // The leader has told it.
  size_t overdrawn_bytes_ = 0;  // Copied since its disk has been full.
  uint64_t freed_at_ = 0;       // The last trim or delete that it has received.
};

}  // namespace firmlog::replication

#endif  // FIRMLOG_SERVER_REPLICATION_FOLLOWER_H_
