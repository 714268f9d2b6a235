// Where a replication protocol plugs into the engine.

#ifndef FIRMLOG_SERVER_ENGINE_COMMIT_REPLICATION_H_
#define FIRMLOG_SERVER_ENGINE_COMMIT_REPLICATION_H_

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "firmlog/error.h"
#include "server/engine/base/clock.h"
#include "server/engine/format/rows.h"
#include "server/engine/store/replica_file.h"

namespace firmlog::engine {

// Why a member serves no requests just now.
struct Closure {
  Reason reason = Reason::kNotLeader;
  std::string leader_address;  // If it is known.
  std::string message;

  bool operator==(const Closure&) const = default;
};

// What a member's disks have room for. The less, the better.
enum class Shortage : uint8_t {
  kNone,
  kOfState,    // New keys, producers, cursors and logs are soon refused.
  kOfRecords,  // The disk is full, or checkpoints have stalled.
};

// One member's journal. Entries are named by their sequence numbers. Sequencer
// thread only. A call that returns false may have failed the engine, after
// which nothing may be sent.
class ReplicaLog {
 public:
  virtual const pmem::StoreId& store_id() const = 0;
  virtual uint64_t end() const = 0;  // The last entry.
  virtual uint64_t durable() const = 0;
  virtual uint64_t committed() const = 0;
  // Also counts its earlier runs, and so may be past the end.
  virtual uint64_t known_committed() const = 0;
  // The latest epochs that have entries, oldest first.
  virtual std::vector<EpochStart> history() const = 0;

  virtual Shortage shortage() const = 0;
  // Whether the shortage is one that a smaller archive would end.
  virtual bool archive_is_too_large() const = 0;
  // Stands still while requests wait for a disk.
  virtual uint64_t beats() const = 0;

  virtual Clock& clock() = 0;
  // Of the newest record, or 0. It looks at every log.
  virtual int64_t latest_time() const = 0;
  virtual uint32_t level() const = 0;
  // Refuses requests that need more than `level`, which is all `member` has.
  virtual void LimitLevel(uint32_t level, std::string member) = 0;

  virtual const ReplicaMarks& marks() const = 0;
  // Durable when it returns true.
  virtual bool Mark(absl::FunctionRef<void(ReplicaMarks&)> change) = 0;
  // Has the next start erase the entries after `sequence`. Nothing may be added
  // before then.
  virtual bool CutAtRestart(uint64_t sequence) = 0;

  // Adds a leader's entry, whatever the shortage. False if the journal has no
  // room for it yet.
  virtual bool Copy(uint64_t epoch, std::string_view payload) = 0;
  // Takes effect up to durable().
  virtual void Commit(uint64_t sequence) = 0;
  // It has committed all that it may have shown readers before it started.
  virtual void AllowStaleReads() = 0;
  // See ReadSignals::Dismiss(). With `stale_ones_too`, it also takes back
  // AllowStaleReads().
  virtual void DismissReaders(const absl::Status& cause,
                              bool stale_ones_too) = 0;

  // The entries that requests make from now on are of this epoch.
  virtual void BeginEpoch(uint64_t epoch) = 0;
  virtual void Serve() = 0;
  // Leaves new requests waiting, while those that it has taken go on.
  virtual void Hold() = 0;
  // Refuses new requests. Those that it has taken get an unknown outcome.
  virtual void Close(Closure closure) = 0;
  // While it serves, appends get `refusal`, and other requests go on. With
  // `has_heir`, one that meets its own full disk is told to try another member.
  virtual void LimitAppends(absl::Status refusal, bool has_heir) = 0;
  // What an append would get by these calls, whatever the disk's state.
  virtual absl::Status refusal() const = 0;
  // Whether a request that it has taken has yet to be answered.
  virtual bool busy() const = 0;

  // An answer that wrote no entry waits for a round: proof that this member
  // still led after the request arrived. Returns the latest one that is wanted.
  virtual uint64_t TakeRound() = 0;
  virtual void ConfirmRound(uint64_t round) = 0;

  // Stops the engine for good.
  virtual void Fail(const absl::Status& cause) = 0;

 protected:
  ~ReplicaLog() = default;
};

// Called by recovery, and then on the sequencer thread. None may block.
class Replication {
 public:
  // Every entry after the checkpoint, in order, and before it is durable.
  virtual void OnEntry(uint64_t sequence, uint64_t epoch,
                       std::string_view payload) = 0;
  // The entries so far are about to be persisted: the moment to send them.
  virtual void Flush(ReplicaLog& log) = 0;
  // Called often; Engine::Wake() brings one about. True if there was work.
  virtual bool Step(ReplicaLog& log) = 0;
  // How long the sequencer may sleep.
  virtual std::chrono::milliseconds patience() const = 0;

 protected:
  ~Replication() = default;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_COMMIT_REPLICATION_H_
