#include "cli/gradual_stop.h"

#include <poll.h>
#include <sys/eventfd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <utility>

#include "command/output.h"
#include "pmem/check.h"

namespace firmlog::cli {
namespace {

// The same signal again so soon is not a second one: timeout(1), for example,
// sends it to the process and then to its group.
constexpr std::chrono::milliseconds kSignalEcho{50};

std::atomic<int> last_stop_signal = 0;
std::atomic<std::chrono::steady_clock::time_point> last_stop_time;
std::atomic<int> stop_steps = 0;
std::atomic<int> stop_event = -1;

void DieBy(int signal) {
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void OnStopSignal(int signal) {
  const auto now = std::chrono::steady_clock::now();
  const bool soon = now - last_stop_time.exchange(now) < kSignalEcho;
  if (last_stop_signal.exchange(signal) == signal && soon) return;
  if (++stop_steps > 2) return DieBy(signal);
  const int saved_errno = errno;
  eventfd_write(stop_event, 1);
  errno = saved_errno;
}

}  // namespace

GradualStop::GradualStop(std::function<void()> stop)
    : finished_(eventfd(0, EFD_CLOEXEC)) {
  stop_event = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  FIRMLOG_CHECK(finished_.valid() && stop_event >= 0);
  struct sigaction action = {};
  action.sa_handler = OnStopSignal;
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  const bool under_nohup = std::signal(SIGHUP, SIG_IGN) == SIG_IGN;
  if (!under_nohup) sigaction(SIGHUP, &action, nullptr);

  thread_ = std::thread([this, stop = std::move(stop)] {
    std::array<pollfd, 2> watched = {
        {{finished_.get(), POLLIN}, {stop_event, POLLIN}}};
    while (poll(watched.data(), watched.size(), -1) < 0) {
      FIRMLOG_CHECK(errno == EINTR);
    }
    if (watched[0].revents != 0) return;
    stop();
    // A quick stop needs no word, and an answer to this must not be an echo.
    const int quiet_millis = 4 * static_cast<int>(kSignalEcho.count());
    if (TEMP_FAILURE_RETRY(poll(watched.data(), 1, quiet_millis)) == 0 &&
        !Hurried()) {
      Say("stopping once the running commands finish; signal again to end "
          "them");
    }
  });
}

GradualStop::~GradualStop() {
  eventfd_write(finished_.get(), 1);
  thread_.join();
}

bool GradualStop::Hurried() { return stop_steps > 1; }

void GradualStop::DieIfHurried() {
  if (Hurried()) DieBy(last_stop_signal);
}

}  // namespace firmlog::cli
