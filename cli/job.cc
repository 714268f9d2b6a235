#include "cli/job.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <climits>
#include <csignal>
#include <cstring>
#include <system_error>
#include <utility>

#include "absl/strings/str_cat.h"
#include "firmlog/error.h"
#include "firmlog/limits.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

constexpr int kJobPollMillis = 100;
// From SIGTERM to SIGKILL. Likewise from a command's exit, if what it has left
// running still holds its output.
constexpr std::chrono::seconds kJobGrace{2};

// A file and not a pipe, so that the command may read it late or never.
absl::StatusOr<pmem::UniqueFd> FileOf(std::string_view bytes) {
  pmem::UniqueFd file(memfd_create("firmlog-record", MFD_CLOEXEC));
  bool ok = file.valid();
  for (size_t done = 0; ok && done < bytes.size();) {
    const ssize_t written =
        pwrite(file.get(), bytes.data() + done, bytes.size() - done, done);
    ok = written > 0;
    done += written;
  }
  if (ok) return file;
  return Refusal(Reason::kLimitReached,
                 "cannot make the command's input: " +
                     std::generic_category().message(errno));
}

// All that a readable pipe holds. At its end, this closes it.
std::string TakeFrom(pmem::UniqueFd& pipe) {
  int waiting = 0;
  ioctl(pipe.get(), FIONREAD, &waiting);
  std::string bytes(std::max(waiting, 1), '\0');
  const ssize_t count =
      TEMP_FAILURE_RETRY(read(pipe.get(), bytes.data(), bytes.size()));
  if (count <= 0) pipe = {};
  bytes.resize(std::max<ssize_t>(count, 0));
  return bytes;
}

std::string FailureOf(int wait_status) {
  if (WIFEXITED(wait_status)) {
    const int code = WEXITSTATUS(wait_status);
    return code == 0 ? "" : absl::StrCat("exit status ", code);
  }
  const int signal = WTERMSIG(wait_status);
  const char* const name = sigabbrev_np(signal);
  return absl::StrCat("killed by signal ", signal,
                      name == nullptr ? "" : absl::StrCat(" (SIG", name, ")"));
}

// Takes what a command writes, until it has ended.
class JobWatcher {
 public:
  JobWatcher(const Job& job, ChildProcess& child, pmem::UniqueFd output,
             pmem::UniqueFd errors)
      : job_(job),
        child_(child),
        output_(std::move(output)),
        errors_(std::move(errors)) {}

  JobResult Watch() {
    for (bool last_round = false;
         !last_round && (!exited_ || output_.valid() || errors_.valid());) {
      last_round = exited_ && killed_;
      std::array<pollfd, 3> ready = {
          {{output_.get(), POLLIN},
           {errors_.get(), POLLIN},
           {exited_ ? -1 : child_.ended_fd(), POLLIN}}};
      while (poll(ready.data(), ready.size(), last_round ? 0 : kJobPollMillis) <
             0) {
        FIRMLOG_CHECK(errno == EINTR);
      }
      if (ready[0].revents != 0) TakeOutput();
      if (ready[1].revents != 0) TakeErrors();
      if (ready[2].revents != 0) {
        exited_ = true;
        kill_at_ = std::min(kill_at_, Clock::now() + kJobGrace);
      }
      Supervise();
    }
    result_.failure = FailureOf(child_.Reap());
    return std::move(result_);
  }

 private:
  using Clock = std::chrono::steady_clock;

  void TakeOutput() {
    const std::string bytes = TakeFrom(output_);
    if (result_.output.size() > job_.max_output_bytes) return;
    result_.output.append(bytes);
    if (result_.output.size() > job_.max_output_bytes) End();
  }

  void TakeErrors() {
    const std::string bytes = TakeFrom(errors_);
    std::string& kept = result_.errors.append(bytes);
    kept.erase(0, kept.size() - std::min(kept.size(), kMaxQueueErrorBytes));
    // In pieces that cannot block, so that the command can still be ended.
    for (std::string_view rest = bytes; !rest.empty(); Supervise()) {
      pollfd room = {STDERR_FILENO, POLLOUT};
      if (poll(&room, 1, kJobPollMillis) <= 0) {
        if (job_.is_cancelled()) return;
        continue;
      }
      const ssize_t written = write(STDERR_FILENO, rest.data(),
                                    std::min<size_t>(rest.size(), PIPE_BUF));
      if (written < 0 && errno != EINTR && errno != EAGAIN) return;
      rest.remove_prefix(std::max<ssize_t>(written, 0));
    }
  }

  void Supervise() {
    if (!exited_ && !result_.cancelled && job_.is_cancelled()) {
      result_.cancelled = true;
      End();
    }
    if (Clock::now() >= kill_at_ && !std::exchange(killed_, true)) {
      child_.Signal(SIGKILL);
    }
  }

  void End() {
    child_.Signal(SIGTERM);
    kill_at_ = std::min(kill_at_, Clock::now() + kJobGrace);
  }

  const Job& job_;
  ChildProcess& child_;
  pmem::UniqueFd output_;
  pmem::UniqueFd errors_;
  JobResult result_;
  Clock::time_point kill_at_ = Clock::time_point::max();
  bool exited_ = false;
  bool killed_ = false;
};

}  // namespace

absl::StatusOr<JobResult> RunJob(const Job& job) {
  FIRMLOG_ASSIGN_OR_RETURN(pmem::UniqueFd input, FileOf(job.input));
  FIRMLOG_ASSIGN_OR_RETURN(Pipe errors, Pipe::Open());
  Pipe output;
  if (job.max_output_bytes) {
    FIRMLOG_ASSIGN_OR_RETURN(output, Pipe::Open());
  }
  FIRMLOG_ASSIGN_OR_RETURN(
      const auto child,
      ChildProcess::Start(
          job.executable, job.environment,
          {input.get(),
           job.max_output_bytes ? output.writer.get() : STDOUT_FILENO,
           errors.writer.get()}));
  input = {};
  output.writer = {};
  errors.writer = {};
  return JobWatcher(job, *child, std::move(output.reader),
                    std::move(errors.reader))
      .Watch();
}

}  // namespace firmlog::cli
