// A store of logs: the journal, the archive, the state and their threads.

#ifndef FIRMLOG_SERVER_ENGINE_ENGINE_H_
#define FIRMLOG_SERVER_ENGINE_ENGINE_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "firmlog/queue_types.h"
#include "firmlog/types.h"
#include "pmem/medium.h"
#include "server/engine/base/cursor_rights.h"
#include "server/engine/base/listing.h"
#include "server/engine/base/options.h"
#include "server/engine/base/reader.h"
#include "server/engine/format/segment_form.h"
#include "server/engine/sequencer/pending.h"
#include "server/engine/sequencer/request.h"

namespace firmlog::engine {

class Core;
class Snapshot;
struct HeldSegment;
struct Holdings;
class Observer;
class QueueService;

// Thread-safe. Failures are typed (firmlog/error.h), and the calls mirror those
// of firmlog.v1.LogService, which documents them.
class Engine {
 public:
  // Creates or recovers the store, and starts its threads. A damaged store
  // gives kDataLoss and is left as it was. `medium` must outlive the engine.
  static absl::StatusOr<std::unique_ptr<Engine>> Open(pmem::Medium& medium,
                                                      Options options);

  // Wraps a core whose steps the caller runs. For simulations.
  explicit Engine(std::unique_ptr<Core> core);
  ~Engine();

  // Answers what was submitted, takes a last checkpoint and stops the threads.
  // Later requests get kUnavailable, with Done() called by Submit().
  absl::Status Close();

  // Queues the requests in order and returns at once. The caller bounds how
  // many it has outstanding.
  void Submit(std::span<AppendRequest* const> requests);

  // Has the sequencer poll `source`, or with null stop polling. Returns once
  // every request of the source before it is done and flushed.
  void SetSource(Source* source);
  // Makes the sequencer poll its source soon, even if it is asleep.
  void Wake();
  // Ends at once the reads that wait for records, but for stale ones. For when
  // the sequencer is stuck; see ReadSignals::Dismiss().
  void DismissReaders(const absl::Status& cause);

  // Before a stop: ends the reads that wait for the bucket, and tiering.
  void EndColdWork();

  // Never blocks.
  ServerInfo GetInfo() const;
  bool replicated() const;
  Observer& observer();
  // Where workers go.
  QueueService& queues();
  // For the metrics: a transport has refused an append without submitting it.
  void CountRefusal(const absl::Status& refusal);

  // These answer once the state that they saw is committed.
  PendingOr<LogInfo> CreateLog(std::string_view name,
                               const LogSettings& settings, Note note = {});
  PendingOr<LogInfo> UpdateLog(LogRef log, const SettingsUpdate& update,
                               Note note = {});
  Pending<absl::Status> DeleteLog(LogRef log, uint64_t fence_token);
  PendingOr<LogInfo> DescribeLog(LogRef log);
  PendingOr<FenceResult> Fence(LogRef log,
                               std::optional<uint64_t> expected_token);

  PendingOr<ProducerInfo> GetProducer(LogRef log, std::string_view producer);
  Pending<absl::Status> DeleteProducer(LogRef log, std::string_view producer);

  PendingOr<CursorInfo> SetCursor(LogRef log, std::string_view cursor,
                                  const CursorUpdate& update,
                                  const CursorRights& rights = {});
  PendingOr<CursorInfo> GetCursor(LogRef log, std::string_view cursor);
  Pending<absl::Status> DeleteCursor(LogRef log, std::string_view cursor);

  // Taking the result of these two may wait for the disk.

  // Gives the key's last LSN, and visits that record unless it was trimmed.
  PendingOr<uint64_t> GetLatest(
      LogRef log, std::string_view key,
      const std::function<void(const StoredRecord&)>& visit);
  PendingOr<std::unique_ptr<Reader>> NewReader(LogRef log,
                                               const ReadOptions& options);

  // The rest block: they take several turns, or a long one.
  absl::StatusOr<TrimResult> Trim(LogRef log, uint64_t before_lsn,
                                  uint64_t fence_token);
  absl::StatusOr<LogPage> ListLogs(std::string_view prefix, size_t page_size,
                                   std::string_view page_token);
  absl::StatusOr<std::vector<CursorInfo>> ListCursors(LogRef log);
  // In the order of the ranges, and then by name.
  absl::Status List(const Listing& listing,
                    absl::FunctionRef<void(ListedLog)> visit);

  absl::StatusOr<QueueInfo> CreateQueue(LogRef log, std::string_view name,
                                        const QueueSettings& settings,
                                        QueueStart start = {});
  absl::StatusOr<QueueInfo> UpdateQueue(LogRef log, std::string_view name,
                                        const QueueSettings& changes);
  absl::Status DeleteQueue(LogRef log, std::string_view name);
  absl::StatusOr<QueueInfo> DescribeQueue(LogRef log, std::string_view name);
  // With no name, those of every log.
  absl::StatusOr<std::vector<QueueInfo>> ListQueues(LogRef log);
  absl::StatusOr<PendingPage> ListPending(LogRef log, std::string_view name,
                                          uint64_t from_lsn = 0,
                                          size_t page_size = 0);
  // `may_read`, if it is given, is asked about the dead-letter log.
  absl::StatusOr<RedriveResult> Redrive(
      LogRef log, std::string_view queue, uint64_t limit = 0,
      const std::function<absl::Status(std::string_view)>& may_read = nullptr);

  // Takes one turn of the sequencer, and waits until what that saw is
  // committed. So it is never for the sequencer's thread. The receiver takes
  // segments in the forms up to `last_form`.
  absl::StatusOr<std::unique_ptr<Snapshot>> TakeSnapshot(
      std::span<const HeldSegment> held = {}, Form last_form = Form::kStub);
  // After Close(). See ListHoldings() in snapshot.h.
  absl::StatusOr<Holdings> ListHoldings(size_t max_files);

 private:
  std::unique_ptr<Core> core_;
};

}  // namespace firmlog::engine

#endif  // FIRMLOG_SERVER_ENGINE_ENGINE_H_
