// Sharing a log's records among workers. See Client::Work().
//
//   client->Work("orders", "billing", [](const firmlog::Delivery& delivery) {
//     return firmlog::Settlement::Done({{"invoices", Bill(delivery.record)}});
//   }, {.concurrency = 8, .stop = stop});

#ifndef FIRMLOG_WORKER_H_
#define FIRMLOG_WORKER_H_

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "firmlog/consumer.h"
#include "firmlog/queue_types.h"
#include "firmlog/reader.h"

namespace firmlog {

struct Delivery {
  Record record;
  // From 1.
  uint32_t attempt = 0;
  // Requested once the lease is lost or the loop has failed. What the handler
  // returns is then ignored. A graceful stop does not request it.
  std::stop_token lost;
};

// What a handler has made of a record: see firmlog.v1.Settlement.
struct Settlement {
  static Settlement Done(std::vector<Output> outputs = {}) {
    return {.outputs = std::move(outputs)};
  }
  static Settlement Retry(std::string error,
                          std::optional<std::chrono::nanoseconds> delay = {}) {
    return {Verdict::kRetry, std::move(error), delay};
  }
  static Settlement Release() { return {Verdict::kRelease}; }
  static Settlement Reject(std::string reason) {
    return {Verdict::kReject, std::move(reason)};
  }

  Verdict verdict = Verdict::kDone;
  std::string error = {};
  // For a retry, in place of the queue's back-off.
  std::optional<std::chrono::nanoseconds> delay = {};
  // Appended with the settlement or not at all. If they break a commit's
  // limits, the record is retried with that error.
  std::vector<Output> outputs = {};
};

// A failure or an exception is a retry, with its message.
using WorkHandler = std::function<absl::StatusOr<Settlement>(const Delivery&)>;

struct WorkOptions {
  // How many threads call the handler.
  uint32_t concurrency = 1;
  // How many more records are held ready. With those, at most 1,000.
  uint32_t prefetch = 0;
  // Returns once the queue has nothing unfinished.
  bool until_empty = false;
  // For ListPending(). Empty means the host's name and the process's id.
  std::string name = {};
  // A stop request releases the records that have not started, lets the running
  // handlers finish, settles them, and returns OK. It fails if no daemon takes
  // those settlements within the client's timeout.
  std::stop_token stop = {};
  // Called within Work(), as it is within a read.
  OutageObserver observer = {};
};

}  // namespace firmlog

#endif  // FIRMLOG_WORKER_H_
