#include "command/interrupt.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <utility>

#include "firmlog/error.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

std::atomic<int> caught_signal = 0;
std::atomic<int> interrupt_event = -1;

int NewEvent() {
  const int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  FIRMLOG_CHECK(fd >= 0);
  return fd;
}

void OnInterrupt(int signal) {
  const int saved_errno = errno;
  int none = 0;
  caught_signal.compare_exchange_strong(none, signal);
  eventfd_write(interrupt_event, 1);
  // Comes back here, to break a write that had not quite blocked yet.
  alarm(1);
  errno = saved_errno;
}

}  // namespace

void CatchInterrupts() {
  interrupt_event = NewEvent();
  struct sigaction action = {};
  action.sa_handler = OnInterrupt;
  for (const int signal : {SIGALRM, SIGINT, SIGTERM}) {
    sigaction(signal, &action, nullptr);
  }
  const bool under_nohup = std::signal(SIGHUP, SIG_IGN) == SIG_IGN;
  if (!under_nohup) sigaction(SIGHUP, &action, nullptr);
}

bool Interrupted() {
  return caught_signal.load(std::memory_order_relaxed) != 0;
}

int InterruptFd() { return interrupt_event; }

absl::Status Interruption() {
  return Refusal(Reason::kCancelled, "interrupted");
}

void DieIfInterrupted() {
  if (!Interrupted()) return;
  std::signal(caught_signal, SIG_DFL);
  std::raise(caught_signal);
}

StopWatcher::StopWatcher(std::function<void()> stop)
    : finished_(NewEvent()), thread_([this, stop = std::move(stop)] {
        // With no events asked for, only an error or a hang-up is reported.
        std::array<pollfd, 3> watched = {{{finished_.get(), POLLIN},
                                          {InterruptFd(), POLLIN},
                                          {STDOUT_FILENO, 0}}};
        while (poll(watched.data(), watched.size(), -1) < 0) {
          FIRMLOG_CHECK(errno == EINTR);
        }
        if (watched[0].revents == 0) stop();
      }) {}

StopWatcher::~StopWatcher() {
  eventfd_write(finished_.get(), 1);
  thread_.join();
}

}  // namespace firmlog::cli
