// Starting a program that cannot outlive this process.

#ifndef FIRMLOG_CLI_CHILD_PROCESS_H_
#define FIRMLOG_CLI_CHILD_PROCESS_H_

#include <sys/resource.h>
#include <sys/types.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "pmem/unique_fd.h"

namespace firmlog::cli {

// Both ends close on exec.
struct Pipe {
  static absl::StatusOr<Pipe> Open();

  pmem::UniqueFd reader;
  pmem::UniqueFd writer;
};

struct Executable {
  // Looks for the first argument on PATH, unless it has a slash.
  static absl::StatusOr<Executable> Find(std::vector<std::string> arguments);

  std::string path;
  std::vector<std::string> arguments;
  // In place of this process's limit.
  std::optional<rlimit> open_files;
};

// It leads a session of its own, so a terminal's signals miss it, and it has no
// descriptors but the standard three. It is killed, with its process group, on
// destruction and when this process dies. It must stay with the thread that
// started it.
class ChildProcess {
 public:
  struct Streams {
    int input = -1;
    int output = -1;
    int errors = -1;
  };

  static absl::StatusOr<std::unique_ptr<ChildProcess>> Start(
      const Executable& executable, const std::vector<std::string>& environment,
      const Streams& streams);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  // Readable once it has ended, for poll().
  int ended_fd() const { return ended_.get(); }
  // To its whole group.
  void Signal(int signal) const;
  // Kills what is left of the group, and returns the status of waitpid(). Call
  // nothing afterwards.
  int Reap();

 private:
  ChildProcess() = default;

  pid_t pid_ = 0;
  pmem::UniqueFd ended_;
  Pipe lifeline_;
};

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_CHILD_PROCESS_H_
