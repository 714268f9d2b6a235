// Handling each record of a log once. See Client::Consume().

#ifndef FIRMLOG_CONSUMER_H_
#define FIRMLOG_CONSUMER_H_

#include <functional>
#include <stop_token>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "firmlog/reader.h"

namespace firmlog {

// A record for a log. Its LSN and time are ignored.
struct Output {
  std::string log;
  Record record;
};

// What it returns is committed with the cursor. After a crash it may be given
// a record again, but only if what it returned for that was not stored.
using Handler =
    std::function<absl::StatusOr<std::vector<Output>>(const Record&)>;

struct ConsumeOptions {
  // Returns at the log's end, and does not wait for more.
  bool until_caught_up = false;
  // A stop request commits what was handled, and returns kCancelled.
  std::stop_token stop;
};

}  // namespace firmlog

#endif  // FIRMLOG_CONSUMER_H_
