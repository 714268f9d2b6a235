#include "tests/support/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <future>
#include <stdexcept>
#include <system_error>
#include <utility>

namespace firmlog::test {
namespace {

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) {
      throw std::system_error(errno, std::generic_category(), "pipe");
    }
    reader = pmem::UniqueFd(ends[0]);
    writer = pmem::UniqueFd(ends[1]);
  }

  pmem::UniqueFd reader;
  pmem::UniqueFd writer;
};

std::vector<std::string> EnvironmentFor(const ProcessOptions& options) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!options.environment.contains(text.substr(0, text.find('=')))) {
      entries.push_back(text);
    }
  }
  for (const auto& [name, value] : options.environment) {
    if (value) entries.push_back(name + "=" + *value);
  }
  return entries;
}

std::vector<char*> NullTerminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

// The child is killed when the calling thread ends.
pid_t Spawn(std::vector<std::string> argv, std::vector<std::string> environment,
            const std::array<int, 3>& standard_fds) {
  const std::vector<char*> arguments = NullTerminated(argv);
  const std::vector<char*> variables = NullTerminated(environment);
  const std::string failure = "cannot run " + argv[0] + "\n";
  const pid_t parent = getpid();
  const pid_t pid = fork();
  if (pid != 0) return pid;

  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(127);
  for (const int signal : {SIGINT, SIGPIPE}) std::signal(signal, SIG_DFL);
  for (int fd = 0; fd < 3; ++fd) dup2(standard_fds[fd], fd);
  execvpe(arguments[0], arguments.data(), variables.data());
  std::ignore = write(STDERR_FILENO, failure.data(), failure.size());
  _exit(127);
}

// Takes what is in a non-blocking pipe. Returns false at its end.
bool ReadAvailable(int fd, std::string& text) {
  std::array<char, 65536> buffer;
  while (true) {
    const ssize_t size = read(fd, buffer.data(), buffer.size());
    if (size <= 0) return size < 0;
    text.append(buffer.data(), size);
  }
}

}  // namespace

Process::Process(std::vector<std::string> argv, ProcessOptions options)
    : name_(argv.at(0)) {
  std::signal(SIGPIPE, SIG_IGN);
  Pipe in;
  Pipe out;
  Pipe err;
  const std::array fds = {in.reader.get(), out.writer.get(), err.writer.get()};
  std::promise<pid_t> spawned;
  std::future<pid_t> pid = spawned.get_future();
  // Forked by a thread that lasts as long as the child, whichever thread asks.
  parent_ = std::thread([&, spawned = std::move(spawned),
                         out_fd = std::move(out.reader),
                         err_fd = std::move(err.reader)]() mutable {
    pid_ = Spawn(std::move(argv), EnvironmentFor(options), fds);
    spawned.set_value(pid_);
    if (pid_ > 0) Collect(out_fd.get(), err_fd.get());
  });
  if (pid.get() < 0) {
    parent_.join();
    throw std::runtime_error("cannot fork for " + name_);
  }
  input_ = std::move(in.writer);
  if (options.pipe_input) return;
  feeder_ = std::thread([this, input = std::move(options.input)] {
    Write(input);
    CloseInput();
  });
}

Process::~Process() {
  Signal(SIGKILL);
  parent_.join();
  if (feeder_.joinable()) feeder_.join();
}

void Process::Collect(int out_fd, int err_fd) {
  std::array<pollfd, 2> pipes = {{{out_fd, POLLIN, 0}, {err_fd, POLLIN, 0}}};
  const std::array streams = {&result_.out, &result_.err};
  for (const pollfd& pipe : pipes) fcntl(pipe.fd, F_SETFL, O_NONBLOCK);
  for (bool ended = false; !ended;) {
    // A grandchild may keep the pipes open, so their end cannot be waited for.
    const bool open = pipes[0].fd >= 0 || pipes[1].fd >= 0;
    poll(pipes.data(), pipes.size(), open ? 100 : 1);
    const std::lock_guard lock(mutex_);
    int status = 0;
    ended = ended_ = waitpid(pid_, &status, WNOHANG) == pid_;
    result_.exit_code =
        WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    for (size_t i = 0; i < pipes.size(); ++i) {
      if (pipes[i].fd >= 0 && !ReadAvailable(pipes[i].fd, *streams[i])) {
        pipes[i].fd = -1;
      }
    }
    changed_.notify_all();
  }
}

bool Process::running() const {
  const std::lock_guard lock(mutex_);
  return !ended_;
}

std::string Process::out() const {
  const std::lock_guard lock(mutex_);
  return result_.out;
}

std::string Process::err() const {
  const std::lock_guard lock(mutex_);
  return result_.err;
}

bool Process::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t size = write(input_.get(), bytes.data(), bytes.size());
    if (size < 0 && errno != EINTR) return false;
    if (size > 0) bytes.remove_prefix(size);
  }
  return true;
}

void Process::CloseInput() { input_ = pmem::UniqueFd(); }

void Process::Signal(int signal) {
  const std::lock_guard lock(mutex_);
  if (!ended_) kill(pid_, signal);
}

bool Process::WaitFor(const std::string& stream, std::string_view text) {
  std::unique_lock lock(mutex_);
  const auto found = [&] { return stream.find(text) != std::string::npos; };
  changed_.wait_for(lock, kPatience, [&] { return ended_ || found(); });
  return found();
}

bool Process::WaitForOut(std::string_view text) {
  return WaitFor(result_.out, text);
}

bool Process::WaitForErr(std::string_view text) {
  return WaitFor(result_.err, text);
}

ProcessResult Process::Wait(std::chrono::milliseconds timeout) {
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, timeout, [this] { return ended_; })) {
    throw std::runtime_error(name_ + " did not end; it said: " + result_.err);
  }
  return result_;
}

ProcessResult RunProcess(std::vector<std::string> argv,
                         ProcessOptions options) {
  return Process(std::move(argv), std::move(options)).Wait();
}

}  // namespace firmlog::test
