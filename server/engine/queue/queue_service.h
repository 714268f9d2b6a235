// Runs every open queue's dispatcher, on one thread.

#ifndef FIRMLOG_SERVER_ENGINE_QUEUE_QUEUE_SERVICE_H_
#define FIRMLOG_SERVER_ENGINE_QUEUE_QUEUE_SERVICE_H_

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <variant>
#include <vector>

#include "server/engine/queue/dispatcher.h"

namespace firmlog::engine {

// A queue opens when a worker joins it, or when time alone can change it.
class QueueService final : private Waker {
 public:
  // The arguments must outlive it.
  QueueService(const Tuning& tuning, Archive& archive, Sequencer& sequencer,
               size_t max_entry_bytes, bool replicated,
               std::function<uint64_t(uint64_t)> number_after);
  // Only after Stop().
  ~QueueService() = default;

  // These are for any thread, and never block.

  // A link's first event is kJoin. It then lasts until its End(), which follows
  // kStop or kHangUp at the latest. The caller bounds what it posts.
  void Post(WorkerEvent event);
  // The same in two parts, so that many posts need one Wake().
  void PostQuietly(WorkerEvent event);
  void Wake() override { signals_.queues.Wake(); }
  // Has the log's queues look at their rows again.
  void Recheck(std::string_view log);
  void Open(QueueName name);
  // Calls `answer` on any thread; see Dispatcher::Leases().
  void ListLeases(
      QueueName name, uint64_t queue_id, uint64_t from_lsn, size_t limit,
      const std::function<void(std::vector<PendingRecord>)>& answer);
  QueueBoard& board() { return board_; }

  // These are for its own thread.

  // False if there was nothing to do.
  bool Step();
  // Waits until a step may have something to do.
  void Sleep();
  // Once the sequencer has stopped. It ends every call, and any later one.
  void Stop();

 private:
  using Errand = std::function<void()>;
  using Mail = std::variant<WorkerEvent, Errand>;

  // False once it has stopped.
  bool Send(Mail mail);
  void Route(WorkerEvent event);
  Dispatcher& Find(const QueueName& name);

  Signals& signals_;
  QueueBoard board_;
  const QueueContext context_;

  std::mutex mutex_;  // Guards the next two.
  std::vector<Mail> inbox_;
  bool stopped_ = false;

  std::vector<Mail> taken_;
  std::map<QueueName, std::unique_ptr<Dispatcher>> open_;
  std::vector<std::unique_ptr<Dispatcher>> closed_;  // Until they are drained.
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_QUEUE_QUEUE_SERVICE_H_
