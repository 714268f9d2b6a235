// firmlog-postgres: keeps PostgreSQL's WAL in a log.

#include <csignal>
#include <span>
#include <string>

#include "command/output.h"
#include "postgres/commands.h"
#include "postgres/failures.h"

const char* const firmlog::cli::kProgramName = "firmlog-postgres";

namespace firmlog::postgres {
namespace {

constexpr char kFooter[] = R"(Examples:
  firmlog-postgres receive main --source 'host=db1 user=firmlog' --slot firmlog
  restore_command = 'firmlog-postgres restore main %f %p'
  firmlog-postgres trim main --before 000000010000000A000000FE

Exit status:
  0    done
  1    restore: there is no such file
  250  bad input
  251  the log and the cluster do not go together, or the log was fenced
  255  any other failure, such as no answer from the daemon)";

int Main(std::span<char* const> arguments) {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);

  cli::Globals globals;
  cli::Command program("Keeps PostgreSQL's WAL in a log of a firmlog daemon.",
                       kFooter, globals);
  AddReceiveCommand(program);
  AddRestoreCommand(program);
  AddTrimCommand(program);

  const absl::Status status = program.Run(arguments);
  if (status.ok()) return 0;
  cli::Say(std::string(status.message()));
  return ExitCode(status);
}

}  // namespace
}  // namespace firmlog::postgres

int main(int argc, char** argv) {
  return firmlog::postgres::Main({argv + 1, argv + argc});
}
