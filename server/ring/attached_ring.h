// The daemon's end of one client's ring.

#ifndef FIRMLOG_SERVER_RING_ATTACHED_RING_H_
#define FIRMLOG_SERVER_RING_ATTACHED_RING_H_

#include <sys/socket.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "common/ring_layout.h"
#include "pmem/prefetch.h"
#include "pmem/unique_fd.h"
#include "server/engine/sequencer/request.h"
#include "server/security/guard.h"
#include "server/wire/append_decoder.h"

namespace firmlog::server {

// A new ring's memory, which can neither shrink nor grow.
absl::StatusOr<pmem::UniqueFd> CreateRingMemory();

// What a ring keeps of a submission until its completion.
class RingRequest : public engine::AppendRequest {
 protected:
  ~RingRequest() = default;

 private:
  friend class AttachedRing;

  // These are for a commit.
  uint32_t results_offset_ = 0;
  AppendDecoder decoder_;
};

// The client can change any byte of the mapping at any time. So each is read at
// most once, into private memory, and the counters are private too. Only the
// sequencer thread may use it, except where a call says otherwise.
class AttachedRing {
 public:
  // Where a submission's bytes are, once that has been checked.
  struct Extent {
    uint32_t offset = 0;
    uint32_t numbering_size = 0;
    uint32_t log_size = 0;
    uint32_t producer_size = 0;
    uint32_t records_size = 0;
    bool is_commit = false;

    size_t size() const {
      return numbering_size + log_size + producer_size + records_size;
    }
  };

  struct Unmap {
    void operator()(ring::Mapping* mapping) const;
  };
  using MappingPtr = std::unique_ptr<ring::Mapping, Unmap>;

  static absl::StatusOr<MappingPtr> Map(int memory);

  AttachedRing(MappingPtr mapping, pmem::UniqueFd socket,
               security::Caller caller)
      : mapping_(std::move(mapping)),
        socket_(std::move(socket)),
        caller_(std::move(caller)) {}

  // Any thread.
  int socket() const { return socket_.get(); }

  uint64_t taken() const { return taken_; }
  uint64_t unanswered() const { return taken_ - completed_; }

  bool HasSubmission() const {
    ring::Submission& slot = NextSubmission();
    // The data then crosses between the cores with its header, and not after.
    // That would slow a client that has more to write.
    if (client_waits_) {
      pmem::PrefetchForRead(slot.inline_data.data(), slot.inline_data.size());
    }
    return std::atomic_ref(slot.number).load() == taken_ + 1;
  }
  // Sets every field of `request` from the next submission, but for its views.
  // A malformed one gets a status and an empty extent.
  Extent ReadHeader(RingRequest& request);
  // Copies the submission's bytes to `copy`, points `request` at them, refuses
  // it if the client lacks a right, and moves on to the next.
  void Take(const Extent& extent, char* copy, RingRequest& request);
  // Publishes the answer to the oldest unanswered submission.
  void Complete(RingRequest& request);
  // Follows a run of Complete() calls.
  void WakeClient();
  // Whether the client last waited on `cpu`, which it is told is ours.
  bool SharesCpu(int cpu);

  // While this is set, the client rings after it submits. Setting it is ordered
  // before a later HasSubmission().
  void SetSleeping(bool sleeping) {
    std::atomic_ref(mapping_->daemon_sleeping).store(sleeping ? 1 : 0);
  }

 private:
  char* At(uint32_t offset) const {
    return reinterpret_cast<char*>(mapping_.get()) + offset;
  }
  // Whether that lies in the next submission's slot, or in the arena.
  bool IsTheClients(uint32_t offset, size_t size) const;
  void TakeCommit(const Extent& extent, RingRequest& request);
  void CompleteCommit(RingRequest& request, ring::Completion& slot);
  ring::Submission& NextSubmission() const {
    return mapping_->submissions[taken_ % ring::kSlots];
  }

  const MappingPtr mapping_;
  uint64_t taken_ = 0;
  uint64_t completed_ = 0;
  uint32_t cpu_ = 0;
  bool client_waits_ = false;  // Its last batch was its only one in flight.
  engine::Session session_;
  const pmem::UniqueFd socket_;
  security::Caller caller_;
};

}  // namespace firmlog::server

#endif  // FIRMLOG_SERVER_RING_ATTACHED_RING_H_
