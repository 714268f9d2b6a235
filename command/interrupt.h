// Stopping in good order on SIGINT, SIGTERM or SIGHUP. The state belongs to the
// process, and any thread may ask about it.

#ifndef FIRMLOG_COMMAND_INTERRUPT_H_
#define FIRMLOG_COMMAND_INTERRUPT_H_

#include <functional>
#include <thread>

#include "absl/status/status.h"
#include "pmem/unique_fd.h"

namespace firmlog::cli {

// From now on those signals do not end the process. They make Interrupted()
// true, and a blocked system call of the main thread fails with EINTR.
void CatchInterrupts();
bool Interrupted();
// Readable once Interrupted(), for poll().
int InterruptFd();
// What a command returns when it stops for that reason.
absl::Status Interruption();
// Ends the process by the signal that it caught, so that a calling shell stops
// as well.
void DieIfInterrupted();

// While it lives, calls `stop` once, on a thread of its own, if the process is
// interrupted or the reader of standard output goes away.
class StopWatcher {
 public:
  explicit StopWatcher(std::function<void()> stop);
  ~StopWatcher();

 private:
  pmem::UniqueFd finished_;
  std::thread thread_;
};

}  // namespace firmlog::cli

#endif  // FIRMLOG_COMMAND_INTERRUPT_H_
