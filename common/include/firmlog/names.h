// Checking names, and showing users' bytes safely.

#ifndef FIRMLOG_NAMES_H_
#define FIRMLOG_NAMES_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace firmlog {

absl::Status CheckLogName(std::string_view name);
absl::Status CheckCursorName(std::string_view name);
absl::Status CheckQueueName(std::string_view name);
absl::Status CheckProducerName(std::string_view name);
absl::Status CheckGroupName(std::string_view name);
absl::Status CheckMemberName(std::string_view name);

// `text` in double quotes, as printable ASCII, shortened if it is long.
std::string Quote(std::string_view text);

}  // namespace firmlog

#endif  // FIRMLOG_NAMES_H_
