// The commands of firmlog-postgres.

#ifndef FIRMLOG_POSTGRES_COMMANDS_H_
#define FIRMLOG_POSTGRES_COMMANDS_H_

#include "command/command.h"

namespace firmlog::postgres {

void AddReceiveCommand(cli::Command& program);
void AddRestoreCommand(cli::Command& program);
void AddTrimCommand(cli::Command& program);

}  // namespace firmlog::postgres

#endif  // FIRMLOG_POSTGRES_COMMANDS_H_
