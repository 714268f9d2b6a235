// firmlog: the command line.

#include <csignal>

#include "cli/commands.h"
#include "command/interrupt.h"
#include "command/output.h"
#include "firmlog/error.h"

namespace firmlog::cli {

const char* const kProgramName = "firmlog";

namespace {

constexpr char kFooter[] = R"(Examples:
  firmlog create events --keep 30d
  app | firmlog append events
  firmlog read events --since 15m --follow

Exit status:
  0 done            3 no answer from the daemon   6 no room
  1 other failure   4 not found                   7 trimmed, or past the end
  2 bad input       5 a condition did not hold    8 damaged records)";

int ExitCode(Reason reason) {
  switch (reason) {
    case Reason::kInvalidArgument:
    case Reason::kTooLarge:
      return 2;
    case Reason::kUnavailable:
    case Reason::kDeadlineExceeded:
    case Reason::kNotLeader:
    case Reason::kTooFewReplicas:
      return 3;
    case Reason::kLogNotFound:
    case Reason::kCursorNotFound:
    case Reason::kQueueNotFound:
      return 4;
    case Reason::kLogExists:
    case Reason::kQueueExists:
    case Reason::kLeaseLost:
    case Reason::kLogReplaced:
    case Reason::kConflict:
    case Reason::kFenced:
    case Reason::kSequenceGap:
    case Reason::kSequenceExpired:
    case Reason::kSequenceReused:
    case Reason::kProtected:
      return 5;
    case Reason::kQuotaExceeded:
    case Reason::kDiskFull:
    case Reason::kLimitReached:
      return 6;
    case Reason::kTrimmed:
    case Reason::kOutOfRange:
      return 7;
    case Reason::kCorrupt:
      return 8;
    default:
      return 1;
  }
}

int Main(std::span<char* const> arguments) {
  // As errors from write(), these leave time to commit a cursor.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);

  Globals globals;
  Command program("Appends to and reads the logs of a firmlog daemon.", kFooter,
                  globals);
  AddLogCommands(program);
  AddAppendCommand(program);
  AddReadCommands(program);
  AddPositionCommands(program);
  AddQueueCommands(program);
  AddWorkCommand(program);
  AddClusterCommands(program);
  AddTopCommands(program);
  AddRecoveryCommands(program);
  AddBenchCommand(program);
  AddProbeCommand(program);

  const absl::Status status = program.Run(arguments);
  if (status.ok()) return 0;
  // `firmlog read | head` deserves no message.
  if (status == BrokenPipe()) return 128 + SIGPIPE;
  if (status != Interruption()) Say(std::string(status.message()));
  DieIfInterrupted();
  return absl::IsNotFound(status) ? ExitCode(Reason::kLogNotFound)
                                  : ExitCode(DetailOf(status).reason);
}

}  // namespace
}  // namespace firmlog::cli

int main(int argc, char** argv) {
  return firmlog::cli::Main({argv + 1, argv + argc});
}
