// What passes between a transport and the queues, for one worker. It mirrors
// firmlog.v1.LogService.Work, which documents it.

#ifndef FIRMLOG_SERVER_ENGINE_QUEUE_WORK_H_
#define FIRMLOG_SERVER_ENGINE_QUEUE_WORK_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "firmlog/queue_types.h"
#include "server/engine/base/reader.h"
#include "server/engine/format/entry_format.h"
#include "server/engine/sequencer/request.h"

namespace firmlog::engine {

class Dispatcher;

struct WorkerIdentity {
  std::string log;
  uint64_t log_id = 0;
  std::string queue;
  uint64_t queue_id = 0;
  ClientId id;
  std::string name;
  bool until_empty = false;
};

struct Lease {
  uint64_t lsn = 0;
  uint64_t token = 0;
};

struct Settlement {
  Lease lease;
  Verdict verdict = Verdict::kDone;
  std::string error;
  std::optional<uint64_t> delay_millis;
  Commit* commit = nullptr;  // The message owns it.
  absl::Status status;  // OK, or a refusal that the transport has decided on.
};

// A transport derives from it, to keep what the commits view. It is destroyed
// on any thread, once none of them is under way.
struct WorkerMessage {
  std::optional<uint32_t> capacity;
  std::vector<Lease> held;
  std::vector<Settlement> settlements;
};

// One call of a worker. These are called on the queues' thread, and must not
// block. What they are told goes out at Flush().
class WorkerLink {
 public:
  explicit WorkerLink(WorkerIdentity identity)
      : identity_(std::move(identity)) {}
  virtual ~WorkerLink() = default;

  const WorkerIdentity& identity() const { return identity_; }

  // At the start, and when the lease changes.
  virtual void Greet(uint64_t log_id, uint64_t queue_id,
                     uint64_t lease_millis) = 0;
  // Whether it would take a record of `bytes`, after `promised` more. After a
  // no, the dispatcher asks again soon, or at kRoom.
  virtual bool Takes(size_t promised, size_t bytes) = 0;
  virtual void Deliver(const StoredRecord& record, uint64_t token,
                       uint32_t attempt) = 0;
  virtual void Settled(uint64_t token) = 0;
  virtual void Refused(uint64_t token, const absl::Status& why) = 0;
  // `alone` says that no other worker is waiting for this thread.
  virtual void Flush(bool alone) = 0;
  // Flushes, and is the last call. Once the engine is closed, it comes on the
  // thread that joins.
  virtual void End(const absl::Status& status) = 0;

 private:
  friend class Dispatcher;
  friend class QueueService;

  void EndOnce(const absl::Status& status) {
    if (!std::exchange(ended_, true)) End(status);
  }

  const WorkerIdentity identity_;
  bool ended_ = false;
  Dispatcher* dispatcher_ = nullptr;  // From joining until End().
};

struct WorkerEvent {
  enum Kind : uint8_t {
    kJoin,  // With the first message.
    kMessage,
    kRoom,
    kStop,    // The worker has stopped.
    kHangUp,  // It may come back.
  };

  Kind kind = kMessage;
  std::shared_ptr<WorkerLink> link;
  std::shared_ptr<WorkerMessage> message;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_QUEUE_WORK_H_
