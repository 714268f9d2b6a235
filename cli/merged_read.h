// `read` and `tail` for several logs.

#ifndef FIRMLOG_CLI_MERGED_READ_H_
#define FIRMLOG_CLI_MERGED_READ_H_

#include "absl/status/status.h"
#include "cli/read_options.h"
#include "command/globals.h"
#include "firmlog/client.h"

namespace firmlog::cli {

// Prints the logs of `options`, merged by time. `read` is what to ask of each,
// but its `limit` and `last` are over all of them.
absl::Status PrintMerged(Client& client, const Globals& globals,
                         const ReadCommandOptions& options,
                         const ReadOptions& read);

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_MERGED_READ_H_
