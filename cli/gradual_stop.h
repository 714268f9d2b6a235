// Stopping in steps, one for each SIGINT, SIGTERM or SIGHUP. A command uses
// this or cli/interrupt.h.

#ifndef FIRMLOG_CLI_GRADUAL_STOP_H_
#define FIRMLOG_CLI_GRADUAL_STOP_H_

#include <functional>
#include <thread>

#include "pmem/unique_fd.h"

namespace firmlog::cli {

// The first signal calls `stop`, on a thread of its own. The second makes
// Hurried() true, and the third ends the process. A process has only one.
class GradualStop {
 public:
  explicit GradualStop(std::function<void()> stop);
  ~GradualStop();

  static bool Hurried();
  // Ends the process by the second signal, so that a calling shell stops as
  // well.
  static void DieIfHurried();

 private:
  pmem::UniqueFd finished_;
  std::thread thread_;
};

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_GRADUAL_STOP_H_
