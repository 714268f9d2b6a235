// firmlogd: the process around a Daemon.

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <future>
#include <memory>
#include <string>
#include <tuple>

#include "firmlog/names.h"
#include "pmem/check.h"
#include "server/daemon/daemon.h"
#include "server/daemon/memory_trimmer.h"
#include "server/daemon/open_files.h"
#include "server/daemon/preflight.h"
#include "server/daemon/settings.h"
#include "server/daemon/systemd.h"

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
    std::ignore = write(STDERR_FILENO, bus_error_message->data(),
                        bus_error_message->size());
    std::_Exit(kExitFailure);
  });
}

// Comes before any other thread exists, so that they all inherit the mask.
sigset_t BlockStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return signals;
}

int Fail(const absl::Status& status, int exit_code) {
  spdlog::error("{}", std::string(status.message()));
  return exit_code;
}

int StartFailureCode(const absl::Status& status) {
  if (absl::IsDataLoss(status)) return kExitDamaged;
  return absl::IsInvalidArgument(status) ? kExitUsage : kExitFailure;
}

// Returns at a signal, or once records would go where no start will find them.
absl::Status AwaitStop(const sigset_t& signals, const Daemon& daemon,
                       MemoryTrimmer& trimmer) {
  constexpr timespec kCheckInterval{.tv_sec = 1, .tv_nsec = 0};
  for (;;) {
    if (const int signal = sigtimedwait(&signals, nullptr, &kCheckInterval);
        signal > 0) {
      spdlog::info("stopping on {}", signal == SIGINT ? "SIGINT" : "SIGTERM");
      return absl::OkStatus();
    }
    FIRMLOG_RETURN_IF_ERROR(daemon.CheckJournal());
    trimmer.Tick();
  }
}

int Serve(Settings settings) {
  const sigset_t stop_signals = BlockStopSignals();
  std::signal(SIGPIPE, SIG_IGN);
  // A limit on file size is then an error that the store can report.
  std::signal(SIGXFSZ, SIG_IGN);
  ExitOnBusError(settings.engine.JournalDir());
  RaiseOpenFileLimit();
  MemoryTrimmer trimmer;
  spdlog::set_default_logger(spdlog::stderr_logger_mt("firmlogd"));
  spdlog::set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v",
                      spdlog::pattern_time_type::utc);

  // Nothing can be made durable any more, so there is nothing to drain.
  settings.engine.on_failure = [](const absl::Status& status) {
    std::_Exit(Fail(status, kExitFailure));
  };
  if (const absl::Status status = CheckStoreIsExpected(settings);
      !status.ok()) {
    return Fail(status, StartFailureCode(status));
  }
  engine::Pulse pulse;
  settings.engine.pulse = &pulse;
  auto daemon = std::make_unique<Daemon>(settings);
  if (const absl::Status status = daemon->Start(); !status.ok()) {
    return Fail(status, StartFailureCode(status));
  }
  SpendNewStoreMark(settings);
  spdlog::info("ready");
  NotifyReady();
  const std::jthread watchdog = FeedWatchdog(pulse);

  int exit_code = EXIT_SUCCESS;
  // Even then it stops in order: the checkpoint puts every record in the
  // archive.
  if (const absl::Status loss = AwaitStop(stop_signals, *daemon, trimmer);
      !loss.ok()) {
    exit_code = Fail(loss, kExitDamaged);
  }
  NotifyStopping();
  if (const absl::Status status = daemon->Stop(); status.ok()) {
    spdlog::info("stopped");
  } else {
    exit_code = Fail(status, kExitFailure);
  }

  // The store is closed, so a stalled client is no reason to stay.
  const auto freed = std::async(std::launch::async, [&] { daemon.reset(); });
  if (freed.wait_for(std::chrono::seconds(1)) == std::future_status::timeout) {
    std::_Exit(exit_code);
  }
  return exit_code;
}

int Check(const Settings& settings) {
  const absl::StatusOr<std::string> report = CheckConfig(settings);
  if (!report.ok()) {
    std::fprintf(stderr, "firmlogd: %s\n",
                 std::string(report.status().message()).c_str());
    return StartFailureCode(report.status());
  }
  std::fputs(report->c_str(), stdout);
  return EXIT_SUCCESS;
}

int Main(std::span<char* const> arguments) {
  absl::StatusOr<Settings> settings = ParseSettings(arguments);
  if (!settings.ok()) {
    std::fprintf(stderr, "firmlogd: %s\nTry \"firmlogd --help\".\n",
                 std::string(settings.status().message()).c_str());
    return kExitUsage;
  }
  if (settings->action == Settings::Action::kServe)
    return Serve(*std::move(settings));
  if (settings->action == Settings::Action::kCheck) return Check(*settings);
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
