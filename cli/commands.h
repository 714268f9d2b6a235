// The groups of commands. Each has a file of its own.

#ifndef FIRMLOG_CLI_COMMANDS_H_
#define FIRMLOG_CLI_COMMANDS_H_

#include "command/command.h"

namespace firmlog::cli {

// info, create, update, delete, list, describe, fence and trim.
void AddLogCommands(Command& program);
void AddAppendCommand(Command& program);
// read, tail and latest.
void AddReadCommands(Command& program);
// cursor and producer.
void AddPositionCommands(Command& program);
void AddQueueCommands(Command& program);
void AddWorkCommand(Command& program);
// top and metrics.
void AddTopCommands(Command& program);
void AddClusterCommands(Command& program);
// backup, restore, verify, dump, repair and move-journal.
void AddRecoveryCommands(Command& program);
void AddBenchCommand(Command& program);
void AddProbeCommand(Command& program);

}  // namespace firmlog::cli

#endif  // FIRMLOG_CLI_COMMANDS_H_
