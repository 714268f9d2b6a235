// A child process for one test.

#ifndef FIRMLOG_TESTS_SUPPORT_PROCESS_H_
#define FIRMLOG_TESTS_SUPPORT_PROCESS_H_

#include <sys/types.h>

#include <chrono>
#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include "pmem/unique_fd.h"

namespace firmlog::test {

// How long a test waits for something that ought to happen.
inline constexpr std::chrono::seconds kPatience{60};

struct ProcessOptions {
  // Changes to the test's own environment; nullopt removes a variable.
  std::map<std::string, std::optional<std::string>> environment;
  // All of standard input, unless `pipe_input`.
  std::string input;
  // Standard input stays open for Process::Write().
  bool pipe_input = false;
};

struct ProcessResult {
  int exit_code = 0;  // 128 + N after signal N, and 127 if it could not start.
  std::string out;
  std::string err;
};

// Killed on destruction, and when the test's process dies. Thread-safe, except
// that one thread at a time may use standard input. Failures throw.
class Process {
 public:
  // `argv[0]` is looked for on PATH if it has no slash.
  explicit Process(std::vector<std::string> argv, ProcessOptions options = {});
  ~Process();

  pid_t pid() const { return pid_; }
  bool running() const;
  // What it has written so far.
  std::string out() const;
  std::string err() const;

  // Blocks while the pipe is full. False if the child has closed it.
  bool Write(std::string_view bytes);
  void CloseInput();
  // Does nothing once the child has ended.
  void Signal(int signal);

  // These return false if it ends, or kPatience passes, without writing `text`.
  bool WaitForOut(std::string_view text);
  bool WaitForErr(std::string_view text);
  // Throws if it is still running after `timeout`.
  ProcessResult Wait(std::chrono::milliseconds timeout = kPatience);

 private:
  void Collect(int out_fd, int err_fd);
  bool WaitFor(const std::string& stream, std::string_view text);

  std::string name_;
  pid_t pid_ = -1;
  pmem::UniqueFd input_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  bool ended_ = false;    // Guarded by `mutex_`.
  ProcessResult result_;  // Guarded by `mutex_`.

  std::thread parent_;
  std::thread feeder_;
};

// Runs a command to its end.
ProcessResult RunProcess(std::vector<std::string> argv,
                         ProcessOptions options = {});

}  // namespace firmlog::test

#endif  // FIRMLOG_TESTS_SUPPORT_PROCESS_H_
