// What `read` and `tail` are asked for, and how to say it again in a hint.

#ifndef FIRMLOG_CLI_READ_OPTIONS_H_
#define FIRMLOG_CLI_READ_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "command/command.h"
#include "command/globals.h"
#include "firmlog/reader.h"
#include "firmlog/types.h"

namespace firmlog::cli {

struct ReadCommandOptions {
  // Whether it is for several logs, or might be.
  bool merges() const { return logs.size() > 1 || logs[0].ends_with('*'); }

  std::vector<std::string> logs;  // Names, and prefixes that end with "*".
  ReadOptions read;
  // Apart from `read`, where 0 means that they were not given.
  std::optional<uint64_t> from_lsn;
  std::optional<uint64_t> limit;
  bool ignore_case = false;
  bool time = false;
};

// These declare each command's arguments and options.
void DeclareRead(Command& command, ReadCommandOptions& options);
void DeclareTail(Command& command, ReadCommandOptions& options);

// What to ask of each log, unless the options contradict each other.
absl::StatusOr<ReadOptions> ReadOptionsOf(const ReadCommandOptions& options);

// What a read has still to give.
struct Remainder {
  void Take(const ReadBatch& batch);

  uint64_t limit = 0;    // 0 if it has none.
  uint64_t end_lsn = 0;  // 0 if it has none.
};

// `status`, which ended a read of `log`, with the command that gets past the
// records that cannot be read, if there is one. Only the user may skip them.
absl::Status WithWayOn(const absl::Status& status, const Globals& globals,
                       const ReadCommandOptions& options,
                       const std::string& log, const Remainder& rest);

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_READ_OPTIONS_H_
