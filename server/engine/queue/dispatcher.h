// Shares one queue among its workers, for one term.

#ifndef FIRMLOG_SERVER_ENGINE_QUEUE_DISPATCHER_H_
#define FIRMLOG_SERVER_ENGINE_QUEUE_DISPATCHER_H_

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/btree_set.h"
#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "server/engine/archive/archive.h"
#include "server/engine/queue/attempt_rules.h"
#include "server/engine/queue/backlog.h"
#include "server/engine/queue/board.h"
#include "server/engine/queue/dead_letter.h"
#include "server/engine/queue/queue_image.h"
#include "server/engine/queue/work.h"
#include "server/engine/sequencer/sequencer.h"

namespace firmlog::engine {

// What dispatchers work with. It and all that it refers to must outlive them.
struct QueueContext {
  const Tuning& tuning;
  Archive& archive;
  Sequencer& sequencer;
  size_t max_entry_bytes = 0;
  bool replicated = false;
  std::function<uint64_t(uint64_t)> number_after;  // See Core::NumberAfter().
  Waker& waker;
  QueueBoard& board;
};

// Leases live here, in memory. What must last goes to the sequencer under this
// dispatcher's term, and only then are workers told. After any failure that
// leaves the state in doubt, it closes, and a new one starts from the state.
// For the queues' thread.
class Dispatcher {
 public:
  Dispatcher(const QueueContext& context, QueueName name);
  Dispatcher(const Dispatcher&) = delete;
  Dispatcher& operator=(const Dispatcher&) = delete;
  // Only once it is drained().
  ~Dispatcher();

  void Post(WorkerEvent event);
  // Has it look at its queue's row soon.
  void Recheck() { check_wanted_ = true; }
  // Ends its workers' calls. If it was open, those that have yet to join are
  // left for the next dispatcher, among the events that it has not taken.
  void Close(const absl::Status& why);
  std::deque<WorkerEvent> TakeLeftovers() { return std::exchange(events_, {}); }

  // Times are by Clock::Steady().
  bool HasWork(int64_t now) const;
  int64_t next_wake() const { return next_wake_; }
  void Step(int64_t now);

  bool closed() const { return closed_; }
  // Closed, and with nothing at the sequencer.
  bool drained() const;

  // The leased records from `from_lsn` on, in order, without their keys.
  std::vector<PendingRecord> Leases(uint64_t queue_id, uint64_t from_lsn,
                                    size_t limit, int64_t now) const;

 private:
  static constexpr int64_t kNever = INT64_MAX;

  struct Worker {
    ClientId id;
    std::shared_ptr<WorkerLink> link;  // Null while it is away.
    std::string name;
    size_t capacity = 0;
    absl::flat_hash_set<uint64_t> held;
    // Of records that wait for their leases' barrier.
    size_t promised_bytes = 0;
    int64_t last_heard = 0;
    int64_t last_grant = 0;
    int64_t last_loss = INT64_MIN;
    // While it has a suspect to itself: which, and until when.
    uint64_t alone_with = 0;
    int64_t alone_until = 0;
    bool stalled = false;  // It has let a lease run out, and been silent since.
    bool stopping = false;
    bool draining = false;   // It gets nothing, so that it can take a suspect.
    bool hungry = false;     // Whether it is in `hungry_`.
    bool unflushed = false;  // Likewise.
  };

  // An unfinished record that no earlier one holds back.
  struct Item {
    enum Stage : uint8_t { kReady, kDelayed, kLeased, kRejected };

    Position position;
    Backlog::Key* key = nullptr;
    Attempts attempts;
    Stage stage = kReady;
    bool noted = false;  // The state has, or will have, its attempts.
    // Nothing else happens to it until that is answered.
    bool settling = false;
    Worker* worker = nullptr;  // Null for a lease of an earlier term.
    int64_t granted = 0;
    int64_t deadline = 0;
    int64_t note_at = kNever;  // When the state should learn of its lease.
    int64_t timer = kNever;    // Its place in `timers_`.
  };

  // One entry.
  struct Write final : AppendRequest {
    struct Outcome {
      uint64_t lsn = 0;
      std::unique_ptr<Attempts> after;  // Null if the record is finished.
    };
    struct Grant {
      Lease lease;
      ClientId worker;
      int64_t time = 0;
      std::string packed;
    };

    void Done() override { done.store(true, std::memory_order_release); }

    ProgressBuilder progress;
    QueueChange change;
    Commit own_commit;
    std::vector<Outcome> outcomes;
    std::vector<Grant> grants;
    std::shared_ptr<WorkerMessage> message;  // If `commit` is a settlement's.
    std::string dead_letter_log;
    std::string dead_letter;
    std::atomic<bool> done = false;
  };

  // What the last turn on the sequencer saw.
  struct Seen {
    QueueRow row{};
    uint64_t log_end = 0;
    size_t finished_rows = 0;
    bool state_is_full = false;
    bool image_is_whole = false;
  };

  // dispatcher.cc: the term, and the way to the sequencer and back.
  absl::Status Check(Turn& turn);
  void StartCheck();
  void FinishCheck();
  void Open();
  Write& SharedWrite();
  Write& LoneWrite();
  void SubmitWrites();
  void Reap(Write& write);
  bool IsIdle() const;
  void Plan();
  void Publish();

  // dispatcher_workers.cc: what workers say.
  void TakeEvents();
  bool MustWait(const WorkerEvent& event);
  void Join(const WorkerEvent& event);
  void Hear(Worker& worker, const std::shared_ptr<WorkerMessage>& message);
  void ReleaseAllBut(Worker& worker, const WorkerMessage& named);
  void EndCall(Worker& worker, const absl::Status& status);
  WorkerLink* Tell(Worker* worker);
  void Notice(Worker& worker);
  void FlushWorkers();

  // dispatcher_leases.cc: what becomes of a record.
  void Admit();
  void Rest(Item& item, int64_t delay_nanos);
  void Hold(Item& item, Worker* worker);
  void Unhold(Item& item);
  Item* Claim(Worker& worker, Lease lease);
  void Refuse(Worker& worker, Lease lease, std::string_view why);
  void Extend(Worker& worker, Lease lease);
  void Settle(Worker& worker, const Settlement& settlement,
              const std::shared_ptr<WorkerMessage>& message);
  void Conclude(Write::Outcome& outcome);
  void Release(Item& item);
  void Lose(Item& item, std::string_view error, Loss loss);
  void Expire(Item& item);
  void Note(Item& item);
  void Arm(Item& item, int64_t time);
  void FireTimers();
  AttemptRules Rules();

  // dispatcher_grants.cc: reading, handing out, and dead letters.
  Scanner* Read();
  void Complain(const absl::Status& status);
  size_t RoomToAdvance() const;
  void SeatLeased();
  void Supply();
  size_t FreePlaces(const Worker& worker) const;
  Item* Front(std::deque<uint64_t>& line);
  void GrantSuspects();
  void GrantOthers();
  bool Grant(Worker& worker, std::deque<uint64_t>& line);
  void Deliver(Write::Grant& grant);
  void Bury();

  const StoredQueueSettings& settings() const { return row_.settings; }
  int64_t lease_nanos() const {
    return static_cast<int64_t>(settings().lease_millis) * kNanosPerMilli;
  }
  void WakeBy(int64_t time) { next_wake_ = std::min(next_wake_, time); }

  const QueueContext& context_;
  const QueueName name_;
  int64_t now_ = 0;
  int64_t next_wake_ = 0;
  int64_t last_busy_ = 0;
  bool closed_ = false;
  std::string last_words_;  // Why, if the next term will not mend that.

  // From StartCheck() until `check_done_`, these three are the sequencer's.
  std::optional<Command> check_;
  Seen seen_;
  QueueImage image_;
  std::atomic<bool> check_done_ = false;
  bool check_wanted_ = true;
  int64_t next_check_ = 0;
  // Counted in kJoin events: those that have come, those that had when the last
  // check began and those that have been taken.
  uint64_t joins_posted_ = 0;
  uint64_t joins_checking_ = 0;
  uint64_t joins_checked_ = 0;
  uint64_t joins_taken_ = 0;

  QueueRow row_{};
  size_t finished_rows_ = 0;
  // Its last room is for settlements, so first leases are not written.
  bool state_is_full_ = false;
  uint64_t inherited_end_ = 0;  // Earlier terms may have leased records below.
  size_t cautious_grants_ = 0;  // How many more of those are noted at once.
  int64_t no_grants_before_ = 0;
  int64_t no_losses_before_ = 0;
  uint32_t tokens_ = 0;
  uint64_t random_ = 0;

  std::optional<Backlog> backlog_;  // From when it is open.
  std::vector<Backlog::Found> found_;
  std::optional<Scanner> scanner_;  // Within a step.
  uint64_t log_end_ = 0;            // As last read.
  uint64_t needed_lsn_ = 0;  // A message waits for the frontier to pass it.
  Watcher watcher_;
  bool watching_ = false;
  std::atomic<bool> log_grew_ = false;
  std::string read_problem_;
  uint64_t unreadable_ = 0;  // The item that it is about, if it is about one.
  int64_t no_reads_before_ = 0;

  absl::flat_hash_map<uint64_t, Item> items_;
  size_t leased_ = 0;
  absl::btree_set<std::pair<int64_t, uint64_t>> timers_;
  // The LSNs of ready items, and of some that no longer are.
  std::deque<uint64_t> fresh_;
  std::deque<uint64_t> retries_;
  std::deque<uint64_t> suspects_;
  bool retries_turn_ = false;
  std::deque<uint64_t> rejected_;
  size_t burying_bytes_ = 0;
  std::string burial_problem_;
  int64_t no_burials_before_ = 0;

  std::deque<WorkerEvent> events_;
  bool has_news_ = false;
  absl::node_hash_map<ClientId, Worker> workers_;
  size_t connected_ = 0;
  size_t awaiting_empty_ = 0;  // Of those.
  std::deque<Worker*> hungry_;
  std::vector<Worker*> unflushed_;

  std::vector<std::unique_ptr<Write>> unsubmitted_;
  Write* shared_write_ = nullptr;  // The last of those, if it takes more.
  std::deque<std::unique_ptr<Write>> submitted_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_QUEUE_DISPATCHER_H_
