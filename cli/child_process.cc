#include "cli/child_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "command/values.h"
#include "firmlog/error.h"
#include "firmlog/names.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

absl::Status CannotRun(std::string_view name, int error) {
  const char* const hint =
      error == ENOEXEC ? " (a script needs a first line like #!/bin/sh)" : "";
  const bool is_shortage =
      error == EAGAIN || error == ENOMEM || error == EMFILE || error == ENFILE;
  return Refusal(is_shortage ? Reason::kLimitReached : Reason::kInvalidArgument,
                 absl::StrFormat("cannot run %s: %s%s", Quote(name),
                                 std::generic_category().message(error), hint));
}

// 0, or why the file cannot be run.
int ErrorOfRunning(const std::string& path) {
  struct stat file = {};
  if (stat(path.c_str(), &file) != 0) return errno;
  if (S_ISDIR(file.st_mode)) return EISDIR;
  return eaccess(path.c_str(), X_OK) == 0 ? 0 : errno;
}

std::vector<char*> PointersTo(const std::vector<std::string>& texts) {
  std::vector<char*> pointers;
  pointers.reserve(texts.size() + 1);
  for (const std::string& text : texts) {
    pointers.push_back(const_cast<char*>(text.c_str()));
  }
  pointers.push_back(nullptr);
  return pointers;
}

// The next two run between fork() and exec(), and so must not allocate.

// Only the parent keeps the pipe. However it dies, one end closes first, and
// the kernel signals the owner of the other: this whole group. PDEATHSIG would
// spare the processes that a script has started.
bool DieWith(const Pipe& lifeline) {
  for (const int end : {lifeline.reader.get(), lifeline.writer.get()}) {
    if (fcntl(end, F_SETOWN, -getpid()) != 0 ||
        fcntl(end, F_SETSIG, SIGKILL) != 0 ||
        fcntl(end, F_SETFL, O_ASYNC) != 0) {
      return false;
    }
  }
  return true;
}

void ResetSignals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ}) {
    // This also drops one that came from the terminal before setsid().
    const bool was_ignored = std::signal(signal, SIG_IGN) == SIG_IGN;
    const bool under_nohup = signal == SIGHUP && was_ignored;
    if (!under_nohup) std::signal(signal, SIG_DFL);
  }
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

}  // namespace

absl::StatusOr<Pipe> Pipe::Open() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    return Refusal(
        Reason::kLimitReached,
        "cannot make a pipe: " + std::generic_category().message(errno));
  }
  return Pipe{pmem::UniqueFd(ends[0]), pmem::UniqueFd(ends[1])};
}

absl::StatusOr<Executable> Executable::Find(
    std::vector<std::string> arguments) {
  const std::string name = arguments.front();
  if (name.find('/') != std::string::npos) {
    if (const int error = ErrorOfRunning(name)) return CannotRun(name, error);
    return Executable{name, std::move(arguments)};
  }
  const char* const path = std::getenv("PATH");
  for (const absl::string_view folder :
       absl::StrSplit(path == nullptr ? "/bin:/usr/bin" : path, ':')) {
    std::string file =
        absl::StrFormat("%s/%s", folder.empty() ? "." : folder, name);
    if (ErrorOfRunning(file) == 0) {
      return Executable{std::move(file), std::move(arguments)};
    }
  }
  return BadUsage(absl::StrFormat(
      "cannot run %s: no such program is on PATH%s", Quote(name),
      name.find(' ') == std::string::npos
          ? ""
          : "; for a shell's command, write: -- sh -c 'COMMAND'"));
}

absl::StatusOr<std::unique_ptr<ChildProcess>> ChildProcess::Start(
    const Executable& executable, const std::vector<std::string>& environment,
    const Streams& streams) {
  const std::string& name = executable.arguments.front();
  const std::vector<char*> arguments = PointersTo(executable.arguments);
  const std::vector<char*> variables = PointersTo(environment);
  std::unique_ptr<ChildProcess> child(new ChildProcess);
  FIRMLOG_ASSIGN_OR_RETURN(child->lifeline_, Pipe::Open());
  // It gives the errno of a failure, and a successful exec() closes it.
  FIRMLOG_ASSIGN_OR_RETURN(Pipe report, Pipe::Open());

  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t pid = fork();
  if (pid == 0) {
    constexpr int kReportFd = STDERR_FILENO + 1;
    int report_fd = report.writer.get();
    if (setsid() >= 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
        DieWith(child->lifeline_) && dup2(streams.input, STDIN_FILENO) >= 0 &&
        dup2(streams.output, STDOUT_FILENO) >= 0 &&
        dup2(streams.errors, STDERR_FILENO) >= 0 &&
        dup2(report_fd, kReportFd) >= 0) {
      report_fd = kReportFd;
      fcntl(report_fd, F_SETFD, FD_CLOEXEC);
      closefrom(report_fd + 1);
      if (executable.open_files) {
        setrlimit(RLIMIT_NOFILE, &*executable.open_files);
      }
      ResetSignals();
      execve(executable.path.c_str(), arguments.data(), variables.data());
    }
    const int error = errno;
    _exit(write(report_fd, &error, sizeof error) < 0 ? 126 : 127);
  }
  int error = pid < 0 ? errno : 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (pid < 0) return CannotRun(name, error);

  child->pid_ = pid;
  report.writer = {};
  if (TEMP_FAILURE_RETRY(read(report.reader.get(), &error, sizeof error)) > 0) {
    return CannotRun(name, error);
  }
  child->ended_ =
      pmem::UniqueFd(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  if (!child->ended_.valid()) return CannotRun(name, errno);
  return child;
}

ChildProcess::~ChildProcess() {
  if (pid_ != 0) Reap();
}

// Until it is reaped, no other group can have its number.
void ChildProcess::Signal(int signal) const { kill(-pid_, signal); }

int ChildProcess::Reap() {
  Signal(SIGKILL);
  int status = 0;
  FIRMLOG_CHECK(TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0)) == pid_);
  pid_ = 0;
  return status;
}

}  // namespace firmlog::cli
