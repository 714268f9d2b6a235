// Taking back a record that `read --json` has printed.

#ifndef FIRMLOG_CLI_JSON_RECORD_H_
#define FIRMLOG_CLI_JSON_RECORD_H_

#include <cstddef>
#include <string_view>

#include "absl/status/statusor.h"
#include "firmlog/limits.h"
#include "firmlog/reader.h"

namespace firmlog::cli {

// Room for the largest record, with each byte escaped as six.
inline constexpr size_t kMaxJsonLineBytes = 8 * kMaxRecordBytes;

// Whether a line has only white space, after any byte order mark.
bool IsBlankJsonLine(std::string_view line);

// Gives the body, key, headers and writer's time of one JSON object, or says
// what is wrong with it. It refuses whatever a record could not keep, such as
// an unknown field, but does not check the limits on a record.
absl::StatusOr<Record> ParseJsonRecord(std::string_view json);

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_JSON_RECORD_H_
