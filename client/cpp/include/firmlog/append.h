// What goes into an append, and how its answer comes back.

#ifndef FIRMLOG_APPEND_H_
#define FIRMLOG_APPEND_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "firmlog/reader.h"
#include "firmlog/records.h"
#include "firmlog/types.h"

namespace firmlog {

namespace client {
struct Batch;
class Pipeline;
}  // namespace client

// How long one call may take, retries included. Absent means
// ClientOptions::timeout.
using Timeout = std::optional<std::chrono::nanoseconds>;

// Records that are stored together, with consecutive LSNs, or not at all.
class RecordBatch {
 public:
  // Copies a record in, or changes nothing and says which limit it breaks.
  absl::Status Add(std::string_view body, std::string_view key = {},
                   std::span<const HeaderView> headers = {});
  absl::Status Add(std::string_view body, std::string_view key,
                   std::span<const HeaderView> headers,
                   std::optional<int64_t> writer_time_unix_nanos);
  // The same, with all of a record but its LSN and the daemon's time.
  absl::Status AddRecord(const Record& record);
  void Clear();

  bool empty() const { return count_ == 0; }
  uint32_t count() const { return count_; }
  // The size that counts towards kMaxBatchBytes.
  size_t bytes() const { return bytes_; }
  // Not API. See firmlog/records.h.
  std::string_view packed() const { return packed_; }

 private:
  std::string packed_;
  uint32_t count_ = 0;
  size_t bytes_ = 0;
};

// The argument of an append: one record or a RecordBatch. It borrows them, and
// the append has made its copy by the time that it returns.
struct Records {
  // NOLINTBEGIN(google-explicit-constructor): a body alone is the usual case.
  Records(const char* record_body) : body(record_body) {}
  Records(const std::string& record_body) : body(record_body) {}
  Records(std::string_view record_body, std::string_view record_key = {},
          std::span<const HeaderView> record_headers = {})
      : body(record_body), key(record_key), headers(record_headers) {}
  Records(std::string_view record_body, std::string_view record_key,
          std::span<const HeaderView> record_headers,
          std::optional<int64_t> writer_time)
      : body(record_body),
        key(record_key),
        headers(record_headers),
        writer_time_unix_nanos(writer_time) {}
  Records(const RecordBatch& records) : batch(&records) {}
  // NOLINTEND(google-explicit-constructor)

  std::string_view body;
  std::string_view key;
  std::span<const HeaderView> headers;
  const RecordBatch* batch = nullptr;  // If set, the others are unused.
  std::optional<int64_t> writer_time_unix_nanos;
};

// See firmlog.v1.AppendRequest.
struct AppendOptions {
  // If not 0, the LSN that the first record must get.
  uint64_t expected_next_lsn = 0;
  // The LSN of the last record with this key; 0 means that the key is new.
  std::optional<uint64_t> expected_key_lsn;
  // A Writer uses its own token where this is 0.
  uint64_t fence_token = 0;
  Timeout timeout;
  // A stop request fails the append as kCancelled within about 10 ms. If it was
  // sent by then, its outcome is unknown.
  std::stop_token stop;
};

// The answer to an append that is under way. Dropping it does not stop the
// append. It may outlive its client. One thread at a time may use it.
class AppendFuture {
 public:
  // Holds no append; Wait() fails.
  AppendFuture() = default;
  AppendFuture(AppendFuture&& other) noexcept = default;
  AppendFuture& operator=(AppendFuture&& other) noexcept = default;
  ~AppendFuture() = default;

  // Returns once the records are durable or the append has failed, which is by
  // its deadline at the latest. May be called again.
  absl::StatusOr<AppendResult> Wait();
  // Whether the answer came by `time`.
  bool WaitUntil(std::chrono::steady_clock::time_point time);
  // Whether the answer has come. Never waits for the daemon.
  bool Ready();

 private:
  friend class Client;
  friend class client::Pipeline;

  std::shared_ptr<client::Batch> batch_;
  // This call's records within the batch.
  uint32_t offset_ = 0;
  uint32_t count_ = 0;
};

}  // namespace firmlog

#endif  // FIRMLOG_APPEND_H_
