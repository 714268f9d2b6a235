// One run of the command of `firmlog work`.

#ifndef FIRMLOG_CLI_JOB_H_
#define FIRMLOG_CLI_JOB_H_

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/child_process.h"

namespace firmlog::cli {

struct Job {
  const Executable& executable;
  std::vector<std::string> environment;
  std::string_view input;
  // If given, standard output is kept, and a command that prints more than this
  // is ended. Otherwise it is this process's.
  std::optional<size_t> max_output_bytes;
  // Asked ten times a second. Once it is true, the command is ended.
  std::function<bool()> is_cancelled;
};

struct JobResult {
  bool cancelled = false;
  // Empty after status 0. Otherwise like "exit status 3".
  std::string failure;
  // It may be a little over the limit, and is then incomplete.
  std::string output;
  // The last kMaxQueueErrorBytes of standard error, which is also passed on.
  std::string errors;
};

// Fails only if the command cannot be started. Thread-safe.
absl::StatusOr<JobResult> RunJob(const Job& job);

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_JOB_H_
