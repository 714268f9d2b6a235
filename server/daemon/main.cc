// firmlogd: the process around a Daemon.

#include <spdlog/spdlog.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <future>
#include <memory>
#include <new>
#include <string>
#include <system_error>
#include <tuple>

#include "absl/functional/function_ref.h"
#include "firmlog/names.h"
#include "pmem/check.h"
#include "server/daemon/daemon.h"
#include "server/daemon/health_check.h"
#include "server/daemon/memory_trimmer.h"
#include "server/daemon/messages.h"
#include "server/daemon/open_files.h"
#include "server/daemon/preflight.h"
#include "server/daemon/reload.h"
#include "server/daemon/settings.h"
#include "server/daemon/store_checks.h"
#include "server/daemon/watchdog.h"

namespace firmlog::server {
namespace {

constexpr int kExitFailure = 1;
constexpr int kExitUsage = 2;
constexpr int kExitDamaged = 3;

// Set before its handler is, and never freed.
const std::string* bus_error_message = nullptr;

// A store to a mapped file has no other way to fail. It is a failed write.
void ExitOnBusError(const std::string& journal_dir) {
  bus_error_message = new std::string(
      "firmlogd: SIGBUS: a mapped file was cut short, has lost its space or "
      "has a media error; the journal's are in " +
      Quote(journal_dir) + "\n");
  std::signal(SIGBUS, [](int /*signal*/) {
    // The queue takes a lock, and a direct write may never return.
    std::signal(SIGALRM, [](int /*signal*/) { std::_Exit(kExitFailure); });
    alarm(2);
    FlushMessages();
    std::ignore = write(STDERR_FILENO, bus_error_message->data(),
                        bus_error_message->size());
    std::_Exit(kExitFailure);
  });
}

// Comes before any other thread exists, so that they all inherit the mask. A
// signal that arrives during the start waits for its end.
sigset_t BlockAwaitedSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int each : {SIGHUP, SIGINT, SIGTERM}) sigaddset(&signals, each);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

int Fail(const absl::Status& status, int exit_code) {
  spdlog::error("{}", std::string(status.message()));
  return exit_code;
}

// Nothing catches exceptions, and these two are no bugs.
void ExitWhenResourcesRunOut() {
  static const std::terminate_handler usual = std::get_terminate();
  std::set_terminate([] {
    const char* shortage = nullptr;
    try {
      if (std::current_exception()) throw;
    } catch (const std::bad_alloc&) {
      shortage = "out of memory";
    } catch (const std::system_error& error) {
      if (error.code() == std::errc::resource_unavailable_try_again) {
        shortage = "cannot start a thread";
      }
    } catch (...) {
      usual();
    }
    if (shortage == nullptr) usual();
    std::fprintf(stderr,
                 "firmlogd: %s: see the limits on memory and on processes\n",
                 shortage);
    ExitAtOnce(kExitFailure);
  });
}

int StartFailureCode(const absl::Status& status) {
  if (absl::IsDataLoss(status)) return kExitDamaged;
  return absl::IsInvalidArgument(status) ? kExitUsage : kExitFailure;
}

// Returns at a signal, or once records would go where no start will find them.
absl::Status AwaitStop(const sigset_t& signals, Daemon& daemon,
                       MemoryTrimmer& trimmer,
                       absl::FunctionRef<void()> reload) {
  constexpr timespec kCheckInterval{.tv_sec = 1, .tv_nsec = 0};
  for (;;) {
    const int signal = sigtimedwait(&signals, nullptr, &kCheckInterval);
    if (signal == SIGHUP) {
      reload();
    } else if (signal > 0) {
      spdlog::info("stopping on {}", signal == SIGINT ? "SIGINT" : "SIGTERM");
      return absl::OkStatus();
    } else {
      trimmer.Tick();
    }
    FIRMLOG_RETURN_IF_ERROR(daemon.CheckJournal());
  }
}

int Serve(Settings settings, std::span<char* const> arguments,
          MemoryTrimmer& trimmer) {
  const sigset_t signals = BlockAwaitedSignals();
  std::signal(SIGHUP, SIG_DFL);
  std::signal(SIGPIPE, SIG_IGN);
  // A limit on file size is then an error that the store can report.
  std::signal(SIGXFSZ, SIG_IGN);
  ExitOnBusError(settings.engine.JournalDir());

  // Nothing can be made durable any more, so there is nothing to drain.
  settings.engine.on_failure = [](const absl::Status& status) {
    ExitAtOnce(Fail(status, kExitFailure));
  };
  for (const std::string& doubt : settings.doubts) spdlog::warn("{}", doubt);
  if (const absl::Status status = CheckCanWork(settings); !status.ok()) {
    return Fail(status, StartFailureCode(status));
  }
  Watchdog watchdog;
  settings.engine.pulse = &watchdog.pulse();
  auto daemon = std::make_unique<Daemon>(settings, watchdog);
  if (const absl::Status status = daemon->Start(); !status.ok()) {
    return Fail(status, StartFailureCode(status));
  }
  SpendNewStoreMark(settings);
  spdlog::info("ready");
  FlushMessages();
  sd_notify(0, "READY=1");
  watchdog.Start();

  const auto reload = [&] {
    spdlog::info("reloading on SIGHUP");
    daemon->Reload();
    ReportChangedSettings(settings, arguments);
  };
  int exit_code = EXIT_SUCCESS;
  // Even then it stops in order: the checkpoint puts every record in the
  // archive.
  if (const absl::Status loss = AwaitStop(signals, *daemon, trimmer, reload);
      !loss.ok()) {
    exit_code = Fail(loss, kExitDamaged);
  }
  sd_notify(0, "STOPPING=1");
  if (const absl::Status status = daemon->Stop(); status.ok()) {
    spdlog::info("stopped");
  } else {
    exit_code = Fail(status, kExitFailure);
  }

  // The store is closed, so a stalled client is no reason to stay.
  const auto freed = std::async(std::launch::async, [&] { daemon.reset(); });
  if (freed.wait_for(std::chrono::seconds(1)) == std::future_status::timeout) {
    ExitAtOnce(exit_code);
  }
  return exit_code;
}

int Report(const absl::StatusOr<std::string>& report) {
  if (!report.ok()) {
    std::fprintf(stderr, "firmlogd: %s\n",
                 std::string(report.status().message()).c_str());
    return StartFailureCode(report.status());
  }
  std::fputs(report->c_str(), stdout);
  return EXIT_SUCCESS;
}

int Main(std::span<char* const> arguments) {
  std::signal(SIGHUP, SIG_IGN);  // Until there is something to reload.
  MemoryTrimmer trimmer;
  RaiseOpenFileLimit();
  ExitWhenResourcesRunOut();
  QueueMessages();
  absl::StatusOr<Settings> settings = ParseSettings(arguments);
  if (!settings.ok()) {
    std::fprintf(stderr, "firmlogd: %s\nTry \"firmlogd --help\".\n",
                 std::string(settings.status().message()).c_str());
    return kExitUsage;
  }
  if (settings->action == Settings::Action::kServe)
    return Serve(*std::move(settings), arguments, trimmer);
  if (settings->action == Settings::Action::kCheck)
    return Report(CheckConfig(*settings));
  if (settings->action == Settings::Action::kCheckHealth) {
    const absl::Status health = CheckHealth(*settings);
    return health.ok() ? Report("ready\n") : Report(health);
  }
  const bool help = settings->action == Settings::Action::kShowHelp;
  std::fputs(help ? HelpText().c_str() : "firmlogd " FIRMLOG_VERSION "\n",
             stdout);
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace firmlog::server

int main(int argc, char** argv) {
  return firmlog::server::Main({argv + 1, argv + argc});
}
