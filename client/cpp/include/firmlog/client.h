// The C++ client. docs/clients.md describes its behaviour, and
// proto/firmlog/v1/firmlog.proto each call.
//
//   auto client = firmlog::Client::Connect("ring:");
//   if (!client.ok()) return client.status();
//   auto stored = (*client)->Append("orders", "hello");
//   if (!stored.ok()) return stored.status();
//   std::cout << stored->last_lsn << '\n';
//
// DetailOf() in firmlog/error.h gives a failure's reason, and whether the call
// may have taken effect.

#ifndef FIRMLOG_CLIENT_H_
#define FIRMLOG_CLIENT_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "firmlog/append.h"
#include "firmlog/commit.h"
#include "firmlog/consumer.h"
#include "firmlog/error.h"
#include "firmlog/queue_types.h"
#include "firmlog/reader.h"
#include "firmlog/types.h"
#include "firmlog/worker.h"
#include "firmlog/writer.h"

namespace firmlog {

namespace client {
class Connector;
}  // namespace client

// Paths of PEM files.
struct TlsOptions {
  // Empty means the system's authorities.
  std::string ca_file;
  // The client's own certificate and key: both or neither.
  std::string cert_file;
  std::string key_file;
  // The name that the daemon's certificate must have, if not the address's.
  std::string server_name;
};

struct ClientOptions {
  // How long a call may take, retries included, unless it has its own Timeout.
  // For a read, how long it may wait for each response.
  std::chrono::nanoseconds timeout = std::chrono::seconds(30);
  // How long Connect() keeps trying. With 0 it tries each endpoint once.
  std::chrono::nanoseconds connect_wait{0};
  // How long a caller polls the ring for its answer before it sleeps.
  std::chrono::nanoseconds spin = std::chrono::microseconds(500);
  // Bounds appends that are accepted but not answered. Past it, callers wait.
  size_t max_buffered_bytes = size_t{32} << 20;
  // If false, only named writers' appends are sent again. Others that were in
  // flight on a lost connection fail at once with an unknown outcome.
  bool exactly_once = true;
  // Used for HOST:PORT endpoints.
  std::optional<TlsOptions> tls;
  // Sent with every gRPC call as "authorization: Bearer TOKEN".
  std::string token;
};

// When one call gives up.
struct CallOptions {
  Timeout timeout;
  // A stop request fails the call as kCancelled. If it had sent a change by
  // then, the outcome is unknown.
  std::stop_token stop;
};

struct LatestRecord {
  // For AppendOptions::expected_key_lsn; 0 if the key is new.
  uint64_t lsn = 0;
  // Absent if the key is new or its record was trimmed.
  std::optional<Record> record;
};

// Thread-safe, and meant to be shared. Its writers and readers may outlive it,
// and then fail as kCancelled. It does not survive fork().
class Client {
 public:
  // `address` is HOST:PORT, unix:PATH, ring:PATH or a comma-separated list of
  // them. Empty means $FIRMLOG_SERVER, else 127.0.0.1:7420.
  static absl::StatusOr<std::unique_ptr<Client>> Connect(
      std::string_view address = {}, const ClientOptions& options = {});

  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  // Closes. No thread may be in a call, or waiting on one of its futures.
  ~Client();

  // Returns once the records are durable. A failure affects this call alone.
  absl::StatusOr<AppendResult> Append(LogRef log, const Records& records,
                                      const AppendOptions& options = {});
  // Waits only while the buffer is full. Use a Writer where nothing may commit
  // after a failure.
  AppendFuture AppendAsync(LogRef log, const Records& records,
                           const AppendOptions& options = {});
  absl::StatusOr<std::unique_ptr<Writer>> OpenWriter(
      LogRef log, const WriterOptions& options = {},
      const CallOptions& call = {});

  // Does all of it or none, after the appends so far. Returns once it is
  // durable, with a result for each of its appends.
  absl::StatusOr<std::vector<AppendResult>> Commit(
      const CommitParts& parts, const CallOptions& call = {});
  // Gives `handler` each record from the cursor on, or from the oldest if there
  // is no such cursor, and rides out outages. It ends with the handler's
  // failure, or with kConflict if another consumer has moved the cursor.
  absl::Status Consume(LogRef log, std::string_view cursor,
                       const Handler& handler,
                       const ConsumeOptions& options = {});
  // Gives `handler` a share of a queue's records, on threads of its own, keeps
  // their leases, and rides out outages. It ends at a stop, at Close(), or with
  // a failure such as kQueueNotFound. No handler runs once it has returned.
  absl::Status Work(LogRef log, std::string_view queue,
                    const WorkHandler& handler,
                    const WorkOptions& options = {});

  // Waits for the answers to all appends so far, those of writers included.
  // Returns the first failure of an asynchronous one since the last Flush().
  absl::Status Flush();
  // Refuses new appends, flushes, and cancels readers and other calls. Appends
  // still unanswered after `wait`, if it is given, fail as kCancelled.
  absl::Status Close(std::optional<std::chrono::nanoseconds> wait = {});

  // Failures, such as an unknown log, come from the reader.
  std::unique_ptr<Reader> Read(LogRef log, const ReadOptions& options = {});
  std::unique_ptr<Reader> Read(LogRef log, const ReadOptions& options,
                               OutageObserver observer);
  absl::StatusOr<LatestRecord> GetLatest(LogRef log, std::string_view key,
                                         const CallOptions& call = {});

  absl::StatusOr<ServerInfo> GetInfo(const CallOptions& call = {});
  // In Prometheus's text format.
  absl::StatusOr<std::string> GetMetrics(const CallOptions& call = {});

  absl::StatusOr<LogInfo> CreateLog(std::string_view name,
                                    const LogSettings& settings = {},
                                    const CallOptions& call = {});
  absl::StatusOr<LogInfo> UpdateLog(LogRef log, const SettingsUpdate& update,
                                    const CallOptions& call = {});
  absl::Status DeleteLog(LogRef log, uint64_t fence_token = 0,
                         const CallOptions& call = {});
  absl::StatusOr<LogInfo> DescribeLog(LogRef log, const CallOptions& call = {});
  absl::StatusOr<LogPage> ListLogs(std::string_view prefix = {},
                                   std::string_view page_token = {},
                                   uint32_t page_size = 0,
                                   const CallOptions& call = {});

  absl::StatusOr<FenceResult> Fence(LogRef log,
                                    std::optional<uint64_t> expected_token = {},
                                    const CallOptions& call = {});
  absl::StatusOr<TrimResult> Trim(LogRef log, uint64_t before_lsn,
                                  uint64_t fence_token = 0,
                                  const CallOptions& call = {});

  absl::StatusOr<ProducerInfo> GetProducer(LogRef log,
                                           std::string_view producer,
                                           const CallOptions& call = {});
  absl::Status DeleteProducer(LogRef log, std::string_view producer,
                              const CallOptions& call = {});

  absl::StatusOr<CursorInfo> SetCursor(LogRef log, std::string_view cursor,
                                       const CursorUpdate& update,
                                       const CallOptions& call = {});
  absl::StatusOr<CursorInfo> GetCursor(LogRef log, std::string_view cursor,
                                       const CallOptions& call = {});
  absl::Status DeleteCursor(LogRef log, std::string_view cursor,
                            const CallOptions& call = {});
  absl::StatusOr<std::vector<CursorInfo>> ListCursors(
      LogRef log, const CallOptions& call = {});

  absl::StatusOr<QueueInfo> CreateQueue(LogRef log, std::string_view queue,
                                        const QueueSettings& settings = {},
                                        const QueueStart& start = {},
                                        const CallOptions& call = {});
  absl::StatusOr<QueueInfo> UpdateQueue(LogRef log, std::string_view queue,
                                        const QueueSettings& changes,
                                        const CallOptions& call = {});
  absl::Status DeleteQueue(LogRef log, std::string_view queue,
                           const CallOptions& call = {});
  absl::StatusOr<QueueInfo> DescribeQueue(LogRef log, std::string_view queue,
                                          const CallOptions& call = {});
  // With no log, those of all logs.
  absl::StatusOr<std::vector<QueueInfo>> ListQueues(
      LogRef log = {}, const CallOptions& call = {});
  absl::StatusOr<PendingPage> ListPending(LogRef log, std::string_view queue,
                                          uint64_t from_lsn = 0,
                                          uint32_t page_size = 0,
                                          const CallOptions& call = {});
  // A `limit` of 0 is none.
  absl::StatusOr<RedriveResult> Redrive(LogRef log, std::string_view queue,
                                        uint64_t limit = 0,
                                        const CallOptions& call = {});

  // For a replicated group. HandOver() returns the new leader's name.
  absl::StatusOr<GroupInfo> GetGroup(const CallOptions& call = {});
  absl::StatusOr<std::string> HandOver(std::string_view member = {},
                                       const CallOptions& call = {});
  absl::Status RemoveMember(std::string_view member,
                            const CallOptions& call = {});
  absl::Status SetMinInSync(uint32_t count, const CallOptions& call = {});

  // Not API: it is for `firmlog backup`. Gives `take` each chunk, until either
  // side fails. The timeout is for each chunk, and leaves out the time in
  // `take`. Nothing is retried after the first chunk.
  absl::Status Backup(std::string_view held_files,
                      const std::function<absl::Status(std::string_view)>& take,
                      const CallOptions& call = {},
                      bool with_tiered_bytes = false);

 private:
  Client(std::shared_ptr<client::Connector> connector,
         std::shared_ptr<client::Pipeline> pipeline);

  const std::shared_ptr<client::Connector> connector_;
  const std::shared_ptr<client::Pipeline> pipeline_;
};

}  // namespace firmlog

#endif  // FIRMLOG_CLIENT_H_
